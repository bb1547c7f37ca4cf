-- relation="git_rows" grouped=true columns=1 max_groups=0
-- output {Want:0 Totals:1 Points:1 Values:[0] Rows:-1}
-- output {Want:1 Totals:1 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-08-30"]
-- p3 list=false ["2026-10-01"]
-- p4 list=false ["2026-08-31 22:30:00.000"]
-- p5 list=false ["2026-10-01 00:00:00.000"]
-- p6 list=false ["2026-09-01"]
-- p7 list=false ["2026-09-30"]
-- p8 list=false ["2026-09-01 00:00:00.000"]
WITH entity_id AS _mc0,
  toInt64(toInt32(toDate32(assumeNotNull(observed_at), 'UTC')) - toDayOfMonth(toDate32(assumeNotNull(observed_at), 'UTC')) + 1) * 86400 AS _mc1
SELECT toString(_mc0), toUInt64(grouping(_mc1)), toInt64(_mc1), toInt64(0), arrayConcat(emptyArrayString()),
  sumIf(_increase, 1)
FROM (SELECT source_key, entity_id, measure_key, metric_date, observed_at, dimensions, lagInFrame(toNullable(toFloat64(value))) OVER (PARTITION BY source_key, entity_id, measure_key, arraySort(arrayZip(dimensions.1, dimensions.2)), isNull(value) ORDER BY observed_at, value ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS _previous,
  multiIf(isNull(value), NULL, isNull(_previous), 0, toNullable(toFloat64(value)) < _previous, toNullable(toFloat64(value)), toNullable(toFloat64(value)) - _previous) AS _increase
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'bytes' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32} AND ifNull(observed_at >= {p4:DateTime64(3, 'UTC')} AND observed_at < {p5:DateTime64(3, 'UTC')}, toDate32(metric_date) BETWEEN {p6:Date32} AND {p7:Date32}))
WHERE ifNull(observed_at >= {p8:DateTime64(3, 'UTC')} AND observed_at < {p5:DateTime64(3, 'UTC')}, toDate32(metric_date) BETWEEN {p6:Date32} AND {p7:Date32})
GROUP BY ROLLUP(_mc0, _mc1)
HAVING NOT throwIf(countIf(1 AND isNull(observed_at)) > 0, 'metricache: no observed_at in [increase]') AND grouping(_mc0) = 0;

-- relation="git_rows" grouped=false columns=1 max_groups=0
-- output {Want:2 Totals:0 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-08-29"]
-- p3 list=false ["2026-10-01"]
-- p4 list=false ["2026-08-30 00:00:00.000"]
-- p5 list=false ["2026-10-01 00:00:00.000"]
-- p6 list=false ["2026-09-01"]
-- p7 list=false ["2026-09-30"]
-- p8 list=false ["2026-09-01 00:00:00.000"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  sumIf(_increase, 1)
FROM (SELECT source_key, entity_id, measure_key, metric_date, observed_at, dimensions, lagInFrame(toNullable(toFloat64(value))) OVER (PARTITION BY source_key, entity_id, measure_key, arraySort(arrayZip(dimensions.1, dimensions.2)), isNull(value) ORDER BY observed_at, value ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS _previous,
  multiIf(isNull(value), NULL, isNull(_previous), 0, toNullable(toFloat64(value)) < _previous, toNullable(toFloat64(value)), toNullable(toFloat64(value)) - _previous) AS _increase
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'bytes' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32} AND ifNull(observed_at >= {p4:DateTime64(3, 'UTC')} AND observed_at < {p5:DateTime64(3, 'UTC')}, toDate32(metric_date) BETWEEN {p6:Date32} AND {p7:Date32}))
WHERE ifNull(observed_at >= {p8:DateTime64(3, 'UTC')} AND observed_at < {p5:DateTime64(3, 'UTC')}, toDate32(metric_date) BETWEEN {p6:Date32} AND {p7:Date32})
GROUP BY _mc0
HAVING NOT throwIf(countIf(1 AND isNull(observed_at)) > 0, 'metricache: no observed_at in [increase_2d]');
