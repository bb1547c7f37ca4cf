-- relation="changes" grouped=false columns=4 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0] Rows:-1}
-- output {Want:1 Totals:0 Points:0 Values:[1] Rows:-1}
-- output {Want:2 Totals:0 Points:0 Values:[2] Rows:-1}
-- output {Want:3 Totals:0 Points:0 Values:[3] Rows:-1}
-- p0 list=true ["ann" "bob"]
-- p1 list=true ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH entity_id AS _mc0
SELECT toString(_mc0),
  toFloat64(sumIf(toNullable(`value:net`), 1)),
  nullIf(toFloat64(countIf(1)), 0),
  if(countIf(toNullable(toFloat64(`value:added`)), 1) > 1, stddevSampStableIf(toNullable(toFloat64(`value:added`)), 1), NULL),
  1e+00 * toFloat64(sumIf(toNullable(`value:added`), 1)) / nullIf(nullIf(toFloat64(uniqExactIf((entity_id, `subject:net`), 1 AND isNotNull(`subject:net`))), 0), 0)
FROM (SELECT *, `mapped:entity` AS entity_id, `mapped:time` AS metric_date FROM (
SELECT assumeNotNull(toString(email)) AS `mapped:entity`,
  at AS `mapped:time`,
  (toInt64(added) - deleted
) AS `value:net`,
  `added` AS `value:added`,
  sha AS `subject:net`
FROM `insight`.`changes`
WHERE if(toTypeName(org) LIKE '%Enum%', toString(org) IN (SELECT arrayJoin({p1:Array(String)})), org IN (SELECT arrayJoin({p1:Array(String)}))) AND if(toTypeName(email) LIKE '%Enum%', toString(email) IN (SELECT arrayJoin({p0:Array(String)})), email IN (SELECT arrayJoin({p0:Array(String)}))) AND NOT ignore(toQuarter(at)) AND toDate32(at) BETWEEN {p2:Date32} AND {p3:Date32}))
WHERE 1
GROUP BY _mc0;
