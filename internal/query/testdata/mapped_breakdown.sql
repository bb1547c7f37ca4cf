-- relation="changes" grouped=true columns=2 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0] Rows:1}
-- p0 list=true ["ann" "bob"]
-- p1 list=true ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
-- p4 list=true ["a"]
WITH entity_id AS _mc0,
  [ifNull(`dimension:language`, '__unknown__'), ifNull(`label:language`, 'Unknown')] AS _mc1
SELECT toString(_mc0), toUInt64(grouping(_mc1)), toInt64(0), toInt64(0), arrayConcat(_mc1),
  toFloat64(sumIf(toNullable(`value:net`), 1 AND (ifNull(`dimension:repo`, '__unknown__') IN {p4:Array(String)}))),
  toFloat64(countIf(1 AND (ifNull(`dimension:repo`, '__unknown__') IN {p4:Array(String)})))
FROM (SELECT *, `mapped:entity` AS entity_id, `mapped:time` AS metric_date FROM (
SELECT assumeNotNull(toString(email)) AS `mapped:entity`,
  at AS `mapped:time`,
  (toInt64(added) - deleted
) AS `value:net`,
  toString((attrs['language']
)) AS `dimension:language`,
  coalesce(toString((upper(attrs['language'])
)), `dimension:language`) AS `label:language`,
  toString(`repo`) AS `dimension:repo`,
  `dimension:repo` AS `label:repo`
FROM `insight`.`changes`
WHERE if(toTypeName(org) LIKE '%Enum%', toString(org) IN (SELECT arrayJoin({p1:Array(String)})), org IN (SELECT arrayJoin({p1:Array(String)}))) AND if(toTypeName(email) LIKE '%Enum%', toString(email) IN (SELECT arrayJoin({p0:Array(String)})), email IN (SELECT arrayJoin({p0:Array(String)}))) AND NOT ignore(toQuarter(at)) AND toDate32(at) BETWEEN {p2:Date32} AND {p3:Date32} AND if(toTypeName(`repo`) LIKE '%Enum%', toString(`repo`) IN (SELECT arrayJoin({p4:Array(String)})), `repo` IN (SELECT arrayJoin({p4:Array(String)})))))
WHERE 1
GROUP BY _mc0, _mc1;
