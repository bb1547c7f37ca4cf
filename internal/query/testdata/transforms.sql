-- relation="git_rows" grouped=false columns=5 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0] Rows:-1}
-- output {Want:1 Totals:0 Points:0 Values:[1] Rows:-1}
-- output {Want:2 Totals:0 Points:0 Values:[2] Rows:-1}
-- output {Want:3 Totals:0 Points:0 Values:[3] Rows:-1}
-- output {Want:4 Totals:0 Points:0 Values:[4] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  5e-01 * (sumIf(toNullable(toFloat64(value)), measure_key = 'a')),
  sumIf(toNullable(toFloat64(value)), measure_key = 'a') + -3e+00,
  if(isNull(sumIf(toNullable(toFloat64(value)), measure_key = 'a')), NULL, greatest(0e+00, sumIf(toNullable(toFloat64(value)), measure_key = 'a'))),
  if(isNull(sumIf(toNullable(toFloat64(value)), measure_key = 'a')), NULL, least(9e+00, sumIf(toNullable(toFloat64(value)), measure_key = 'a'))),
  if(isNull(quantileExactIf(0.5)(toNullable(toFloat64(value)), measure_key = 'hours')), NULL, least(1e+02, greatest(0e+00, -1e+00 * (quantileExactIf(0.5)(toNullable(toFloat64(value)), measure_key = 'hours')) + 1e+02)))
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key IN ('a', 'hours') AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0;
