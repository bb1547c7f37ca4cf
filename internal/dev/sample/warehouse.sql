-- The sample warehouse, in the current database. Parameters: people, and days up to the date last.
-- The second tenant has the first ten people's ids with other values, so a leak changes an answer.
-- Values are multiples of a half, so their sums are exact in any order.

CREATE TABLE code_observations (
    tenant_id String,
    source_key LowCardinality(String),
    entity_type LowCardinality(String),
    entity_id String,
    metric_date Date,
    observed_at Nullable(DateTime64(3)),
    measure_key LowCardinality(String),
    value Nullable(Float64),
    subject_key Nullable(String),
    dimensions Array(Tuple(key String, value String, label Nullable(String)))
) ENGINE = MergeTree PARTITION BY toYYYYMM(metric_date)
ORDER BY (tenant_id, source_key, entity_type, entity_id, measure_key, metric_date);
CREATE TABLE support_observations AS code_observations;
CREATE TABLE build_observations AS code_observations;
CREATE TABLE sandbox_observations AS code_observations;

CREATE TABLE metric_entity_cohorts_current (
    tenant_id String, entity_type String, entity_id String, cohort_key String, cohort_id Nullable(String)
) ENGINE = MergeTree ORDER BY (tenant_id, entity_id);

CREATE TABLE staff ENGINE = Memory AS
SELECT number + 1 AS seat, concat('5a3b1e00-0000-4000-9000-', leftPad(toString(seat), 12, '0')) AS person,
    concat('7e4a4700-0000-4000-9000-00000000000', toString(arrayJoin(if(seat <= 10, [1, 2], [1])))) AS tenant
FROM numbers({people:UInt32});

-- Teams of twelve. Person 3 is in no team's list, and person 4 has a NULL team.
INSERT INTO metric_entity_cohorts_current
SELECT tenant, 'person', person, 'team', if(seat = 4, NULL, concat('team ', toString(intDiv(seat - 1, 12))))
FROM staff WHERE seat != 3;

-- Person 6 has no rows. Some values, labels and dimensions are missing, as in real data.
INSERT INTO code_observations
WITH sipHash64(tenant, seat, measure, age, repeat) AS dice,
    ['api', 'app', 'billing', 'docs', 'infra', 'l''atelier', 'søk'][1 + intDiv(dice, 16) % 7] AS repository,
    ['go', 'sql', 'ts'][1 + intDiv(dice, 256) % 3] AS language
SELECT tenant, 'code', 'person', person, {last:Date} - age, NULL, measure,
    if(dice % 53 = 0, NULL, intDiv(dice, 4096) % (12 + seat % 7 * 6) / 2),
    if(measure = 'repositories' AND dice % 5 > 0, repository, NULL),
    arraySlice([('repository', repository, if(repository = 'docs', NULL, upperUTF8(repository))), ('language', language, language)], 1 + (dice % 17 = 0))
FROM staff
ARRAY JOIN ['commits', 'lines_added', 'reviews_asked', 'reviews_done', 'review_hours', 'repositories'] AS measure
ARRAY JOIN range({days:UInt32}) AS age
ARRAY JOIN range(if(measure = 'review_hours', 2, 1)) AS repeat
WHERE seat != 6 AND intDiv(dice, 1000000) % 2 = 0;

INSERT INTO support_observations
WITH sipHash64(tenant, seat, measure, age) AS dice, ['chat', 'mail', 'phone'][1 + intDiv(dice, 16) % 3] AS channel
SELECT tenant, 'support', 'person', person, {last:Date} - age, NULL, measure,
    intDiv(dice, 4096) % if(measure = 'tickets_reopened', 4, 40) / 2, NULL, [('channel', channel, initcap(channel))]
FROM staff
ARRAY JOIN ['tickets_closed', 'tickets_reopened', 'reply_minutes', 'refund_usd'] AS measure
ARRAY JOIN range({days:UInt32}) AS age
WHERE seat != 6 AND intDiv(dice, 1000000) % 3 = 0;

INSERT INTO build_observations
SELECT tenant, 'builds', 'tenant', tenant, {last:Date} - age, NULL, measure,
    sipHash64(tenant, repository, measure, age) % if(measure = 'runs', 60, 6), NULL, [('repository', repository, upperUTF8(repository))]
FROM staff
ARRAY JOIN ['api', 'app', 'infra'] AS repository
ARRAY JOIN ['runs', 'failed_runs'] AS measure
ARRAY JOIN range({days:UInt32}) AS age
WHERE seat = 1;

-- A sample every ten minutes of the last two days. Each counter restarts now and then.
INSERT INTO sandbox_observations
SELECT tenant, 'sandbox', 'person', person, toDate(moment), toDateTime({last:Date} - 1, 'UTC') + tick * 600 AS moment, measure,
    if(measure = 'cpu', sipHash64(tenant, seat, process, tick) % (60 + seat % 9 * 15) / 2, (tick + seat) % 100 * (seat % 5 + length(process)) / 1),
    NULL, [('process', process, process)]
FROM staff
ARRAY JOIN ['web', 'worker'] AS process
ARRAY JOIN ['cpu', 'requests'] AS measure
ARRAY JOIN range(288) AS tick
WHERE seat != 6 AND seat <= 2000;

DROP TABLE staff;
