-- relation="git_rows" grouped=true columns=2 max_groups=0
-- output {Want:0 Totals:1 Points:0 Values:[0] Rows:1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0,
  [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'), ifNull(if(indexOf(dimensions.1, 'branch') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'branch')]), '__unknown__'), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown'), ifNull(if(indexOf(dimensions.1, 'branch') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'branch')]), 'Unknown')] AS _mc1,
  toInt64(toInt32(assumeNotNull(toDate32(metric_date))) - toDayOfWeek(assumeNotNull(toDate32(metric_date))) + 1) * 86400 AS _mc2
SELECT toString(_mc0), toUInt64(grouping(_mc1, _mc2)), toInt64(_mc2), toInt64(0), arrayConcat(_mc1),
  sumIf(toNullable(toFloat64(value)), 1),
  toFloat64(countIf(1))
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY ROLLUP(_mc0, _mc1, _mc2)
HAVING grouping(_mc0) = 0;
