-- relation="git_rows" grouped=true columns=2 max_groups=10000
-- output {Want:0 Totals:1 Points:0 Values:[0] Rows:1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
SELECT toString(_key0), toUInt64(grouping(_rank0, _key2)), toInt64(_key2), toInt64(_rank0.1), arrayConcat(_rank0.2),
  sumIfMerge(_state0),
  toFloat64(countIfMerge(_state1))
FROM (SELECT *, if(isNotNull(_score0.1) AND toInt64(dense_rank() OVER (ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key1)) <= 3, (toInt64(dense_rank() OVER (ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key1)), _score0.2), (toInt64(0), emptyArrayString())) AS _rank0
FROM (SELECT entity_id AS _key0, [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__')] AS _key1, toInt64(toInt32(assumeNotNull(toDate32(metric_date)))) * 86400 AS _key2, sumIfState(toNullable(toFloat64(value)), 1) AS _state0, countIfState(1) AS _state1, maxIfState((assumeNotNull(toDate32(metric_date)), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), 1) AS _state2, (sumIfMerge(_state0) OVER (PARTITION BY _key1), arrayConcat(_key1, [(maxIfMerge(_state2) OVER (PARTITION BY _key1)).2])) AS _score0
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _key0, _key1, _key2))
GROUP BY ROLLUP(_key0, _rank0, _key2)
HAVING grouping(_key0) = 0;
