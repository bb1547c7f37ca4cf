-- relation="metric_entity_cohorts_current" grouped=true columns=0 max_groups=0
-- output {Want:2 Totals:0 Points:0 Values:[] Rows:-1}
-- p0 list=false ["acme"]
SELECT toString(entity_id), toUInt64(0), toInt64(0), toInt64(0), if(count(cohort_id) = 0, [], [ifNull(toString(min(cohort_id)), '')])
FROM `insight`.`metric_entity_cohorts_current`
WHERE tenant_id = {p0:String} AND entity_type = 'person' AND (SELECT throwIf(sum(cityHash64(name, hash_of_all_files)) != 7, 'metricache: a table has changed') FROM system.parts WHERE active AND database = 'insight' AND table = 'metric_entity_cohorts_current' AND (toUInt16(max_date) = 0 OR toUInt16(max_date) >= 20697 AND toUInt16(min_date) <= 20727)) = 0 AND cohort_key = 'org_unit'
GROUP BY entity_id;

-- relation="git_rows" grouped=true columns=2 max_groups=0
-- output {Want:0 Totals:1 Points:0 Values:[0] Rows:1}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0,
  (SELECT groupArray(_group) FROM (SELECT [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'), (maxIf((assumeNotNull(toDate32(metric_date)), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), 1)).2] AS _group, sumIf(toNullable(toFloat64(value)), 1) AS _score
FROM `insight`.`git_rows` FINAL
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__') HAVING isNotNull(_score) ORDER BY round(_score * exp10(least(300, greatest(0, 11 - floor(log10(abs(_score))))))) / exp10(least(300, greatest(0, 11 - floor(log10(abs(_score)))))) DESC, ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__') LIMIT 3)) AS _mc1,
  toInt64(indexOf(arrayMap(x -> x[1], _mc1), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__'))) AS _mc2,
  toInt64(toInt32(assumeNotNull(toDate32(metric_date)))) * 86400 AS _mc3
SELECT toString(_mc0), toUInt64(grouping(_mc2, _mc3)), toInt64(_mc3), toInt64(_mc2), arrayConcat(arrayPopFront(_mc1[_mc2])),
  sumIf(toNullable(toFloat64(value)), 1),
  toFloat64(countIf(1))
FROM `insight`.`git_rows` FINAL
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND (SELECT throwIf(count() != 1, 'metricache: a table has changed') FROM system.tables WHERE database = 'raw' AND name = 'a\'s' AND uuid = 'uuid-a') = 0 AND (SELECT throwIf(sum(cityHash64(name, hash_of_all_files)) != 9, 'metricache: a table has changed') FROM system.parts WHERE active AND database = 'raw' AND table = 'b') = 0 AND source_key = 'git' AND measure_key = 'commits' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY ROLLUP(_mc0, _mc2, _mc3)
HAVING grouping(_mc0) = 0;

-- relation="git_rows" grouped=false columns=1 max_groups=0
-- output {Want:1 Totals:0 Points:0 Values:[0] Rows:-1}
-- p0 list=false ["acme"]
-- p1 list=false ["2026-09-01"]
-- p2 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  sumIf(toNullable(toFloat64(value)), 1)
FROM `insight`.`git_rows` FINAL
WHERE tenant_id = {p0:String} AND entity_type = 'person' AND (SELECT throwIf(count() != 1, 'metricache: a table has changed') FROM system.tables WHERE database = 'raw' AND name = 'a\'s' AND uuid = 'uuid-a') = 0 AND (SELECT throwIf(sum(cityHash64(name, hash_of_all_files)) != 9, 'metricache: a table has changed') FROM system.parts WHERE active AND database = 'raw' AND table = 'b') = 0 AND source_key = 'git' AND measure_key = 'commits' AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p1:Date32} AND {p2:Date32}
GROUP BY _mc0;
