-- relation="git_rows" grouped=true columns=13 max_groups=0
-- output {Want:0 Totals:0 Points:0 Values:[0 1 2 3 4 5 6 7 8 9 10 11] Rows:12}
-- p0 list=true ["ann" "bob"]
-- p1 list=false ["acme"]
-- p2 list=false ["2026-09-01"]
-- p3 list=false ["2026-09-30"]
WITH materialize('') AS _mc0,
  groupArrayIf(assumeNotNull(toFloat64(value)), 1 AND isNotNull(value) AND isFinite(assumeNotNull(toFloat64(value)))) AS _mc1,
  arrayMap(_all -> arrayMap(x -> if(arrayMax(_all) = arrayMin(_all), 0, least(10 - 1, floor((x - arrayMin(_all)) * 10 / (arrayMax(_all) - arrayMin(_all))))), _all), [_mc1])[1] AS _mc2,
  [ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.2[indexOf(dimensions.1, 'repo')]), '__unknown__')] AS _mc3
SELECT toString(_mc0), toUInt64(grouping(_mc3)), toInt64(0), toInt64(0), arrayConcat(arrayConcat(_mc3, [(maxIf((assumeNotNull(toDate32(metric_date)), ifNull(if(indexOf(dimensions.1, 'repo') = 0, NULL, dimensions.3[indexOf(dimensions.1, 'repo')]), 'Unknown')), 1)).2])),
  if(empty(_mc1), NULL, arrayMin(_mc1)),
  arrayMax(_mc1),
  toFloat64(countEqual(_mc2, 0)),
  toFloat64(countEqual(_mc2, 1)),
  toFloat64(countEqual(_mc2, 2)),
  toFloat64(countEqual(_mc2, 3)),
  toFloat64(countEqual(_mc2, 4)),
  toFloat64(countEqual(_mc2, 5)),
  toFloat64(countEqual(_mc2, 6)),
  toFloat64(countEqual(_mc2, 7)),
  toFloat64(countEqual(_mc2, 8)),
  toFloat64(countEqual(_mc2, 9)),
  toFloat64(countIf(1))
FROM `insight`.`git_rows`
WHERE tenant_id = {p1:String} AND entity_type = 'person' AND source_key = 'git' AND measure_key = 'hours' AND entity_id IN {p0:Array(String)} AND NOT ignore(toQuarter(metric_date)) AND toDate32(metric_date) BETWEEN {p2:Date32} AND {p3:Date32}
GROUP BY _mc0, _mc3;
