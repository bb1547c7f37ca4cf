-- relation="git_rows" grouped=true columns=1 max_groups=0
-- output {Want:0 Totals:1 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["bob" "cat"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0,
  toInt64(toInt32(assumeNotNull(toDate32(metric_date)))) * 86400 AS _mc1
SELECT toString(_mc0), toUInt64(grouping(_mc1)), toInt64(_mc1), toInt64(0), arrayConcat(emptyArrayString()),
  sumIf(toNullable(toFloat64(value)), 1)
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY ROLLUP(_mc0, _mc1)
HAVING grouping(_mc0) = 0;

-- relation="git_rows" grouped=false columns=1 max_groups=0
-- output {Want:1 Totals:0 Points:0 Values:[0] Rows:-1}
-- p0 list=true ["ann" "bob" "cat" "dan"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  sumIf(toNullable(toFloat64(value)), 1)
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0;
