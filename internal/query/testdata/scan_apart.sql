-- relation="git_rows" grouped=false columns=1 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  sumIf(toNullable(toFloat64(value)), 1)
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0;

-- relation="chat_rows" grouped=false columns=1 max_groups=0
-- output {Want:1 Totals:0 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  sumIf(toNullable(toFloat64(value)), 1)
FROM `other`.`chat_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'chat' AND measure_key = 'messages' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0;

-- relation="it's" grouped=false columns=1 max_groups=0
-- output {Want:2 Totals:0 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  sumIf(toNullable(toFloat64(value)), 1)
FROM (
SELECT * FROM raw -- a comment
)
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'it\'s' AND measure_key = 'a\\b\'c' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0;

-- relation="git_rows" grouped=false columns=1 max_groups=0
-- output {Want:3 Totals:0 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  sumIf(toNullable(toFloat64(value)), 1)
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'tenant' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0;
