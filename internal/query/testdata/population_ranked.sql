-- relation="git_rows" grouped=true columns=4 max_groups=100000
-- output {Want:0 Totals:3 Points:1 Values:[0] Rows:1}
-- output {Want:1 Totals:6 Points:4 Values:[2] Rows:3}
-- p0 list=false ["acme"]
-- p1 list=false ["2026-09-01"]
-- p2 list=false ["2026-09-30"]
SELECT toString(_key0), toUInt64(grouping(_rank0, _key2, _rank1)), toInt64(_key2), toInt64(_rank0.1 + _rank1.1), arrayConcat(_rank0.2, _rank1.2),
  sumIfMerge(_state0),
  toFloat64(countIfMerge(_state1)),
  sumIfMerge(_state3),
  toFloat64(countIfMerge(_state4))
FROM (SELECT *, if(isNotNull(_score0.1) AND toInt64(dense_rank() OVER (PARTITION BY _key0 ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key1)) <= 3, (toInt64(dense_rank() OVER (PARTITION BY _key0 ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key1)), _score0.2), (toInt64(0), emptyArrayString())) AS _rank0, if(isNotNull(_score1.1) AND toInt64(dense_rank() OVER (PARTITION BY _key0 ORDER BY round(_score1.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score1.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score1.1)))))) DESC, _key1)) <= 3, (toInt64(dense_rank() OVER (PARTITION BY _key0 ORDER BY round(_score1.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score1.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score1.1)))))) DESC, _key1)), _score1.2), (toInt64(0), emptyArrayString())) AS _rank1
FROM (SELECT entity_id AS _key0, [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__')] AS _key1, toInt64(toInt32(assumeNotNull(toDate32(metric_date)))) * 86400 AS _key2, sumIfState(toNullable(toFloat64(value)), measure_key = 'commits') AS _state0, countIfState(measure_key = 'commits') AS _state1, maxIfState((assumeNotNull(toDate32(metric_date)), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), measure_key = 'commits') AS _state2, sumIfState(toNullable(toFloat64(value)), measure_key = 'lines') AS _state3, countIfState(measure_key = 'lines') AS _state4, maxIfState((assumeNotNull(toDate32(metric_date)), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), measure_key = 'lines') AS _state5, (sumIfMerge(_state0) OVER (PARTITION BY _key1, _key0), arrayConcat(_key1, [(maxIfMerge(_state2) OVER (PARTITION BY _key1, _key0)).2])) AS _score0, (sumIfMerge(_state3) OVER (PARTITION BY _key1, _key0), arrayConcat(_key1, [(maxIfMerge(_state5) OVER (PARTITION BY _key1, _key0)).2])) AS _score1
FROM `insight`.`git_rows`
WHERE tenant_id = {p0:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key IN ('commits', 'lines') AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p1:Date32} AND {p2:Date32}
GROUP BY _key0, _key1, _key2))
GROUP BY GROUPING SETS ((_key0, _rank0), (_key0, _rank0, _key2), (_key0, _rank1), (_key0, _rank1, _key2));
