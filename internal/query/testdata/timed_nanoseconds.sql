-- relation="git_rows" grouped=true columns=1 max_groups=0
-- output {Want:0 Totals:1 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-08-31"]
-- p3 list=false ["2026-09-02"]
-- p4 list=false ["2026-09-01 08:00:00.000"]
-- p5 list=false ["2026-09-01 09:00:00.000000001"]
-- p6 list=false ["2026-09-01"]
WITH {p0:Array(String)} AS _mc0,
  CAST(transform(toString(entity_id), _mc0, arrayEnumerate(_mc0), toUInt32(0)) AS UInt32) AS _mc1,
  toInt64(toInt32(toDate32(assumeNotNull(observed_at), 'UTC')) - toDayOfWeek(toDate32(assumeNotNull(observed_at), 'UTC')) + 1) * 86400 AS _mc2
SELECT _mc0[_mc1], toUInt64(grouping(_mc2)), toInt64(_mc2), toInt64(0), arrayConcat(emptyArrayString()),
  sumIf(toNullable(toFloat64(value)), 1)
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND indexHint(entity_id IN {p0:Array(String)}) AND _mc1 > 0 AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32} AND ifNull(observed_at >= {p4:DateTime64(3, 'UTC')} AND observed_at < {p5:DateTime64(9, 'UTC')}, toDate32(metric_date) BETWEEN {p6:Date32} AND {p6:Date32})
GROUP BY ROLLUP(_mc1, _mc2)
HAVING NOT throwIf(countIf(1 AND isNull(observed_at)) > 0, 'metricache: no observed_at in [sum]') AND grouping(_mc1) = 0;
