-- relation="git_rows" grouped=true columns=5 max_groups=10000
-- output {Want:0 Totals:15 Points:15 Values:[0] Rows:-1}
-- output {Want:1 Totals:7 Points:3 Values:[1] Rows:2}
-- output {Want:2 Totals:13 Points:12 Values:[3] Rows:4}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
-- p4 list=true ["a"]
WITH entity_id AS _mc0,
  [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__')] AS _mc1,
  toInt64(toInt32(metric_date)) * 86400 AS _mc2,
  [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'), ifNull(if(indexOf(dimensions.1, 'branch') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'branch')]), '__unknown__')] AS _mc3,
  toInt64(toInt32(toMonday(metric_date))) * 86400 AS _mc4
SELECT toString(_key0), toUInt64(grouping(_rank0, _key2, _rank1, _key4)), toInt64(_key2 + _key4), toInt64(_rank0.1 + _rank1.1), arrayConcat(_rank0.2, _rank1.2),
  quantileExactIfMerge(0.5)(_state0),
  sumIfMerge(_state1),
  toFloat64(countIfMerge(_state2)),
  1e+02 * sumIfMerge(_state4) / nullIf(sumIfMerge(_state5), 0),
  toFloat64(countIfMerge(_state6))
FROM (SELECT *, if(isNotNull(_score0.1) AND toInt64(dense_rank() OVER (ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key1)) <= 3, (toInt64(dense_rank() OVER (ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key1)), _score0.2), (toInt64(0), emptyArrayString())) AS _rank0, if(isNotNull(_score1.1) AND toInt64(dense_rank() OVER (ORDER BY round(_score1.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score1.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score1.1)))))) DESC, _key3)) <= 3, (toInt64(dense_rank() OVER (ORDER BY round(_score1.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score1.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score1.1)))))) DESC, _key3)), _score1.2), (toInt64(0), emptyArrayString())) AS _rank1
FROM (SELECT _mc0 AS _key0, _mc1 AS _key1, _mc2 AS _key2, _mc3 AS _key3, _mc4 AS _key4, quantileExactIfState(0.5)(toNullable(toFloat64(value)), measure_key = 'hours' AND source_key = 'git') AS _state0, sumIfState(toNullable(toFloat64(value)), measure_key = 'commits' AND source_key = 'git') AS _state1, countIfState(measure_key = 'commits' AND source_key = 'git') AS _state2, maxIfState((metric_date, ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), measure_key = 'commits' AND source_key = 'git') AS _state3, sumIfState(toNullable(toFloat64(value)), measure_key = 'merged' AND ifNull(indexOf(dimensions.1, 'repo') > 0 AND dimensions.2[indexOf(dimensions.1, 'repo')] IN {p4:Array(String)}, 0) AND source_key = 'git') AS _state4, sumIfState(toNullable(toFloat64(value)), measure_key = 'opened' AND ifNull(indexOf(dimensions.1, 'repo') > 0 AND dimensions.2[indexOf(dimensions.1, 'repo')] IN {p4:Array(String)}, 0) AND source_key = 'git') AS _state5, countIfState(measure_key IN ('merged', 'opened') AND ifNull(indexOf(dimensions.1, 'repo') > 0 AND dimensions.2[indexOf(dimensions.1, 'repo')] IN {p4:Array(String)}, 0) AND source_key = 'git') AS _state6, sumIfState(toNullable(toFloat64(value)), measure_key = 'reviews' AND ifNull(indexOf(dimensions.1, 'repo') > 0 AND dimensions.2[indexOf(dimensions.1, 'repo')] IN {p4:Array(String)}, 0) AND source_key = 'review') AS _state7, maxIfState((metric_date, ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), measure_key = 'reviews' AND ifNull(indexOf(dimensions.1, 'repo') > 0 AND dimensions.2[indexOf(dimensions.1, 'repo')] IN {p4:Array(String)}, 0) AND source_key = 'review') AS _state8, maxIfState((metric_date, ifNull(if(indexOf(dimensions.1, 'branch') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'branch')]), 'Unknown')), measure_key = 'reviews' AND ifNull(indexOf(dimensions.1, 'repo') > 0 AND dimensions.2[indexOf(dimensions.1, 'repo')] IN {p4:Array(String)}, 0) AND source_key = 'review') AS _state9, (sumIfMerge(_state1) OVER (PARTITION BY _key1), arrayConcat(_key1, [(maxIfMerge(_state3) OVER (PARTITION BY _key1)).2])) AS _score0, (sumIfMerge(_state7) OVER (PARTITION BY _key3), arrayConcat(_key3, [(maxIfMerge(_state8) OVER (PARTITION BY _key3)).2, (maxIfMerge(_state9) OVER (PARTITION BY _key3)).2])) AS _score1
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key IN ('git', 'review') AND measure_key IN ('hours', 'commits', 'merged', 'opened', 'reviews') AND entity_id IN {p0:Array(String)} AND metric_date BETWEEN {p2:Date} AND {p3:Date}
GROUP BY _key0, _key1, _key2, _key3, _key4))
GROUP BY GROUPING SETS ((_key0), (_key0, _rank0), (_key0, _rank0, _key2), (_key0, _rank1), (_key0, _rank1, _key4));
