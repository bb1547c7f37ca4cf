-- relation="git_rows" grouped=false columns=1 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["2026-09-01"]
-- p2 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  sumIf(toNullable(toFloat64(value)), 1)
FROM `insight`.`git_rows`
WHERE entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p1:Date32} AND {p2:Date32}
GROUP BY _mc0;
