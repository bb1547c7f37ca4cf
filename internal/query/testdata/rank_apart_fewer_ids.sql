-- relation="git_rows" grouped=true columns=4 max_groups=10000
-- output {Want:0 Totals:3 Points:1 Values:[0] Rows:1}
-- output {Want:1 Totals:6 Points:4 Values:[2] Rows:3}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
-- p4 list=true ["bob"]
WITH (SELECT groupArray(_group) FROM (SELECT [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'), (maxIf((assumeNotNull(toDate32(metric_date)), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), 1)).2] AS _group, sumIf(toNullable(toFloat64(value)), 1) AS _score
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p4:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__') HAVING isNotNull(_score) ORDER BY round(_score * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score)))))) DESC, ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__') LIMIT 3)) AS _mc0
SELECT toString(_key0), toUInt64(grouping(_key1, _key2, _rank0)), toInt64(_key2), toInt64(_key1 + _rank0.1), arrayConcat(arrayPopFront(_mc0[_key1]), _rank0.2),
  sumIfMerge(_state0),
  toFloat64(countIfMerge(_state1)),
  sumIfMerge(_state2),
  toFloat64(countIfMerge(_state3))
FROM (SELECT *, if(isNotNull(_score0.1) AND toInt64(dense_rank() OVER (ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key3)) <= 3, (toInt64(dense_rank() OVER (ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key3)), _score0.2), (toInt64(0), emptyArrayString())) AS _rank0
FROM (SELECT entity_id AS _key0, toInt64(indexOf(arrayMap(x -> x[1], _mc0), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'))) AS _key1, toInt64(toInt32(assumeNotNull(toDate32(metric_date)))) * 86400 AS _key2, [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__')] AS _key3, sumIfState(toNullable(toFloat64(value)), measure_key = 'commits') AS _state0, countIfState(measure_key = 'commits') AS _state1, sumIfState(toNullable(toFloat64(value)), measure_key = 'lines') AS _state2, countIfState(measure_key = 'lines') AS _state3, sumIfState(toNullable(toFloat64(value)), measure_key = 'merged') AS _state4, sumIfState(toNullable(toFloat64(value)), measure_key = 'opened') AS _state5, maxIfState((assumeNotNull(toDate32(metric_date)), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), measure_key IN ('merged', 'opened')) AS _state6, (1e+02 * sumIfMerge(_state4) OVER (PARTITION BY _key3) / nullIf(sumIfMerge(_state5) OVER (PARTITION BY _key3), 0), arrayConcat(_key3, [(maxIfMerge(_state6) OVER (PARTITION BY _key3)).2])) AS _score0
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key IN ('commits', 'lines', 'merged', 'opened') AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _key0, _key1, _key2, _key3))
GROUP BY GROUPING SETS ((_key0, _key1), (_key0, _key1, _key2), (_key0, _rank0), (_key0, _rank0, _key2));
