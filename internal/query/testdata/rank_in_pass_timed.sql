-- relation="git_rows" grouped=true columns=2 max_groups=10000
-- output {Want:0 Totals:1 Points:0 Values:[0] Rows:1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-08-31"]
-- p3 list=false ["2026-10-01"]
-- p4 list=false ["2026-09-01 00:00:00.000"]
-- p5 list=false ["2026-10-01 00:00:00.000"]
-- p6 list=false ["2026-09-01"]
-- p7 list=false ["2026-09-30"]
WITH {p0:Array(String)} AS _mc0
SELECT _mc0[_key0], toUInt64(grouping(_rank0, _key2)), toInt64(_key2), toInt64(_rank0.1), arrayConcat(_rank0.2),
  sumIfMerge(_state1),
  toFloat64(countIfMerge(_state2))
FROM (SELECT *, if(isNotNull(_score0.1) AND toInt64(dense_rank() OVER (ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key1)) <= 3, (toInt64(dense_rank() OVER (ORDER BY round(_score0.1 * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score0.1)))))) DESC, _key1)), _score0.2), (toInt64(0), emptyArrayString())) AS _rank0
FROM (SELECT CAST(transform(toString(entity_id), _mc0, arrayEnumerate(_mc0), toUInt32(0)) AS UInt32) AS _key0, [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__')] AS _key1, toInt64(intDiv(toUnixTimestamp(assumeNotNull(observed_at)), 3600)) * 3600 AS _key2, countIfState(measure_key = 'commits' AND isNull(observed_at)) AS _state0, sumIfState(toNullable(toFloat64(value)), measure_key = 'commits') AS _state1, countIfState(measure_key = 'commits') AS _state2, countIfState(measure_key = 'lines' AND isNull(observed_at)) AS _state3, sumIfState(toNullable(toFloat64(value)), measure_key = 'lines') AS _state4, maxIfState((assumeNotNull(toDate32(metric_date)), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), measure_key = 'lines') AS _state5, (sumIfMerge(_state4) OVER (PARTITION BY _key1), arrayConcat(_key1, [(maxIfMerge(_state5) OVER (PARTITION BY _key1)).2])) AS _score0
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key IN ('commits', 'lines') AND indexHint(entity_id IN {p0:Array(String)}) AND _key0 > 0 AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32} AND ifNull(observed_at >= {p4:DateTime64(3, 'UTC')} AND observed_at < {p5:DateTime64(3, 'UTC')}, toDate32(metric_date) BETWEEN {p6:Date32} AND {p7:Date32})
GROUP BY _key0, _key1, _key2))
GROUP BY ROLLUP(_key0, _rank0, _key2)
HAVING NOT throwIf(countIfMerge(_state0) > 0, 'metricache: no observed_at in [sum]') AND NOT throwIf(countIfMerge(_state3) > 0, 'metricache: no observed_at in [lines]') AND grouping(_key0) = 0;
