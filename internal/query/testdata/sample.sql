-- relation="" grouped=false columns=0 max_groups=0
-- p0 list=false ["acme"]
SELECT toString(entity_id), toDate32(max(metric_date)) AS _last FROM `insight`.`git_rows` WHERE tenant_id = {p0:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key IN ('merged', 'opened') GROUP BY entity_id ORDER BY _last DESC, entity_id LIMIT 5;
