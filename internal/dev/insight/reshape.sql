-- Gives the sample warehouse the shape that a later Insight reads. Person 7 gets the account acct-7 and the address
-- user7@sample.test, and so on.

-- Who owns an account. A later decision overrules an earlier one.
CREATE TABLE identity_persons (decision UInt64, account String, owner UUID) ENGINE = MergeTree ORDER BY decision;

-- The account in which a connector last saw an address.
CREATE TABLE identity_inputs (address String, account String) ENGINE = ReplacingMergeTree ORDER BY address;

CREATE TABLE class_people (tenant_id String, email String, department Nullable(String))
ENGINE = MergeTree ORDER BY (tenant_id, email);

CREATE TABLE class_person_absences (tenant_id String, email String, first_day Date, last_day Date)
ENGINE = ReplacingMergeTree ORDER BY (tenant_id, email, first_day);

-- A merge would change these two tables at a moment that no test chose.
SYSTEM STOP MERGES identity_inputs;
SYSTEM STOP MERGES class_person_absences;

INSERT INTO class_people
SELECT tenant_id, format('user{}@sample.test', toUInt32(right(entity_id, 12))), cohort_id
FROM metric_entity_cohorts_current;

INSERT INTO identity_persons
SELECT number, format('acct-{}', number), toUUID(concat({id_prefix:String}, leftPad(toString(number), 12, '0')))
FROM numbers(1, {people:UInt32});

-- Connectors do not agree on case and spaces, which gives the views some functions to call.
INSERT INTO identity_inputs
SELECT format(' User{}@Sample.test', number), format('ACCT-{}', number)
FROM numbers(1, {people:UInt32});

-- Every fifth person is away for three days. The later the person, the earlier the leave.
INSERT INTO class_person_absences
WITH toUInt32(extract(email, '[0-9]+')) AS seat, (SELECT max(metric_date) FROM code_observations) AS newest
SELECT tenant_id, email, newest - seat * 4 % 70 - 2, newest - seat * 4 % 70
FROM class_people
WHERE seat % 5 = 0;

CREATE VIEW account_assignment AS
SELECT lowerUTF8(account) AS account_key, argMax(owner, decision) AS person_id
FROM identity_persons
GROUP BY account_key;

CREATE VIEW person_map AS
SELECT lowerUTF8(trimLeft(inputs.address)) AS email, assignments.person_id AS person_id
FROM identity_inputs AS inputs FINAL
JOIN account_assignment AS assignments ON assignments.account_key = lowerUTF8(inputs.account)
WHERE notEmpty(inputs.address);

DROP TABLE metric_entity_cohorts_current SYNC;

CREATE VIEW metric_entity_cohorts_current AS
SELECT staff.tenant_id AS tenant_id, 'person' AS entity_type, toString(people.person_id) AS entity_id,
    'team' AS cohort_key, min(staff.department) AS cohort_id
FROM class_people AS staff
JOIN person_map AS people ON people.email = staff.email
GROUP BY tenant_id, entity_id;
