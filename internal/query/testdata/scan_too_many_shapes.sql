-- relation="git_rows" grouped=true columns=3 max_groups=0
-- output {Want:0 Totals:7 Points:7 Values:[0] Rows:-1}
-- output {Want:1 Totals:7 Points:3 Values:[0] Rows:-1}
-- output {Want:2 Totals:7 Points:5 Values:[0] Rows:-1}
-- output {Want:3 Totals:6 Points:6 Values:[0] Rows:1}
-- output {Want:5 Totals:7 Points:7 Values:[2] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0,
  toInt64(toInt32(assumeNotNull(toDate32(metric_date)))) * 86400 AS _mc1,
  toInt64(toInt32(assumeNotNull(toDate32(metric_date))) - toDayOfMonth(assumeNotNull(toDate32(metric_date))) + 1) * 86400 AS _mc2,
  [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')] AS _mc3
SELECT toString(_mc0), toUInt64(grouping(_mc1, _mc2, _mc3)), toInt64(_mc1 + _mc2), toInt64(0), arrayConcat(_mc3),
  sumIf(toNullable(toFloat64(value)), measure_key = 'commits'),
  toFloat64(countIf(measure_key = 'commits')),
  sumIf(toNullable(toFloat64(value)), measure_key = 'lines')
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key IN ('commits', 'lines') AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY GROUPING SETS ((_mc0), (_mc0, _mc1), (_mc0, _mc2), (_mc0, _mc3));

-- relation="git_rows" grouped=true columns=2 max_groups=0
-- output {Want:4 Totals:0 Points:0 Values:[0] Rows:1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0,
  [ifNull(if(indexOf(dimensions.1, 'branch') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'branch')]), '__unknown__'), ifNull(if(indexOf(dimensions.1, 'branch') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'branch')]), 'Unknown')] AS _mc1
SELECT toString(_mc0), toUInt64(grouping(_mc1)), toInt64(0), toInt64(0), arrayConcat(_mc1),
  sumIf(toNullable(toFloat64(value)), 1),
  toFloat64(countIf(1))
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0, _mc1;
