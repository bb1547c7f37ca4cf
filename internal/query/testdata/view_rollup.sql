-- relation="git_rows" grouped=true columns=3 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0 1] Rows:2}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH materialize('') AS _mc0,
  [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__')] AS _mc1
SELECT toString(_mc0), toUInt64(grouping(_mc1)), toInt64(0), toInt64(0), arrayConcat(arrayConcat(_mc1, [(maxIf((assumeNotNull(toDate32(metric_date)), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), 1)).2])),
  sumIf(toNullable(toFloat64(value)), 1),
  toFloat64(uniqExactIf(entity_id, 1)),
  toFloat64(countIf(1))
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0, _mc1;
