-- relation="git_rows" grouped=true columns=2 max_groups=0
-- output {Want:0 Totals:3 Points:3 Values:[0] Rows:-1}
-- output {Want:1 Totals:3 Points:1 Values:[0] Rows:-1}
-- output {Want:2 Totals:2 Points:2 Values:[0] Rows:1}
-- p0 list=false ["acme"]
-- p1 list=false ["2026-09-01"]
-- p2 list=false ["2026-09-30"]
WITH entity_id AS _mc0,
  toInt64(toInt32(assumeNotNull(toDate32(metric_date)))) * 86400 AS _mc1,
  [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')] AS _mc2
SELECT toString(_mc0), toUInt64(grouping(_mc1, _mc2)), toInt64(_mc1), toInt64(0), arrayConcat(_mc2),
  sumIf(toNullable(toFloat64(value)), 1),
  toFloat64(countIf(1))
FROM `insight`.`git_rows`
WHERE tenant_id = {p0:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p1:Date32} AND {p2:Date32}
GROUP BY GROUPING SETS ((_mc0), (_mc0, _mc1), (_mc0, _mc2));
