-- relation="git_rows" grouped=false columns=1 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  1e+02 * sumIf(toNullable(toFloat64(value)), measure_key = 'merged') / nullIf(sumIf(toNullable(toFloat64(value)), measure_key = 'opened'), 0)
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key IN ('merged', 'opened') AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0;
