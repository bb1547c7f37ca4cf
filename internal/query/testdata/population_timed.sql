-- relation="git_rows" grouped=true columns=1 max_groups=0
-- output {Want:0 Totals:1 Points:0 Values:[0] Rows:-1}
-- p0 list=false ["acme"]
-- p1 list=false ["2026-08-31"]
-- p2 list=false ["2026-10-01"]
-- p3 list=false ["2026-09-01 00:00:00.000"]
-- p4 list=false ["2026-10-01 00:00:00.000"]
-- p5 list=false ["2026-09-01"]
-- p6 list=false ["2026-09-30"]
WITH entity_id AS _mc0,
  toInt64(intDiv(toUnixTimestamp(assumeNotNull(observed_at)), 3600)) * 3600 AS _mc1
SELECT toString(_mc0), toUInt64(grouping(_mc1)), toInt64(_mc1), toInt64(0), arrayConcat(emptyArrayString()),
  avgIf(toNullable(toFloat64(value)), 1)
FROM `insight`.`git_rows`
WHERE tenant_id = {p0:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'hours' AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p1:Date32} AND {p2:Date32} AND ifNull(observed_at >= {p3:DateTime64(3, 'UTC')} AND observed_at < {p4:DateTime64(3, 'UTC')}, toDate32(metric_date) BETWEEN {p5:Date32} AND {p6:Date32})
GROUP BY ROLLUP(_mc0, _mc1)
HAVING NOT throwIf(countIf(1 AND isNull(observed_at)) > 0, 'metricache: no observed_at in [mean]') AND grouping(_mc0) = 0;
