-- relation="git_rows" grouped=false columns=8 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0] Rows:-1}
-- output {Want:1 Totals:0 Points:0 Values:[1] Rows:-1}
-- output {Want:2 Totals:0 Points:0 Values:[2] Rows:-1}
-- output {Want:3 Totals:0 Points:0 Values:[3] Rows:-1}
-- output {Want:4 Totals:0 Points:0 Values:[4] Rows:-1}
-- output {Want:5 Totals:0 Points:0 Values:[5] Rows:-1}
-- output {Want:6 Totals:0 Points:0 Values:[6] Rows:-1}
-- output {Want:7 Totals:0 Points:0 Values:[7] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  sumIf(toNullable(toFloat64(value)), measure_key = 'commits'),
  1e+02 * sumIf(toNullable(toFloat64(value)), measure_key = 'merged') / nullIf(sumIf(toNullable(toFloat64(value)), measure_key = 'opened'), 0),
  quantileExactIf(0.5)(toNullable(toFloat64(value)), measure_key = 'hours'),
  quantileExactIf(9.5e-01)(toNullable(toFloat64(value)), measure_key = 'hours'),
  avgIf(toNullable(toFloat64(value)), measure_key = 'hours'),
  minIf(toNullable(toFloat64(value)), measure_key = 'hours'),
  maxIf(toNullable(toFloat64(value)), measure_key = 'hours'),
  nullIf(toFloat64(uniqExactIf(subject_key, measure_key = 'days')), 0)
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key IN ('commits', 'merged', 'opened', 'hours', 'days') AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0;
