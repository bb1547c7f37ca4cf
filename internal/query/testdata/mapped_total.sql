-- relation="changes" grouped=false columns=3 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0 1] Rows:2}
-- p0 list=true ["acme"]
-- p1 list=false ["2026-09-01"]
-- p2 list=false ["2026-09-30"]
WITH materialize('') AS _mc0
SELECT toString(_mc0),
  toFloat64(sumIf(toNullable(`value:net`), 1)),
  toFloat64(uniqExactIf(entity_id, 1)),
  toFloat64(countIf(1))
FROM (SELECT *, `mapped:entity` AS entity_id, `mapped:time` AS metric_date FROM (
SELECT assumeNotNull(toString(email)) AS `mapped:entity`,
  at AS `mapped:time`,
  (toInt64(added) - deleted
) AS `value:net`
FROM `insight`.`changes`
WHERE if(toTypeName(org) LIKE '%Enum%', toString(org) IN (SELECT arrayJoin({p0:Array(String)})), org IN (SELECT arrayJoin({p0:Array(String)}))) AND isNotNull(email) AND NOT ignore(toQuarter(at)) AND toDate32(at) BETWEEN {p1:Date32} AND {p2:Date32}))
WHERE 1
GROUP BY _mc0;
