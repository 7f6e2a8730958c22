-- What format 1 stores. Every later release must open this, so it never changes.
CREATE TABLE shiftwork_jobs_format (version bigint PRIMARY KEY);
INSERT INTO shiftwork_jobs_format VALUES (1);

CREATE TABLE shiftwork_jobs (
    name text PRIMARY KEY, revision bigint NOT NULL,
    registered_at bigint, jitter_seed bigint, settled_until bigint, next_time bigint,
    paused bigint, requested_at bigint,
    claim_for bigint, claim_attempt bigint, claim_missed bigint, claim_by_hand bigint,
    claim_process bigint, claimed_at bigint, lease_until bigint,
    waiting_for bigint, waiting_attempt bigint, waiting_missed bigint, waiting_by_hand bigint,
    waiting_until bigint,
    last_start bigint, last_duration bigint, last_success bigint,
    failures_in_a_row bigint, missed bigint, left_out bigint,
    runner text, last_outcome text, last_error text
);

INSERT INTO shiftwork_jobs VALUES (
    'job', 9,
    1799971200000000000, -42, 1799978400000000000, 1799982000000000000,
    0, NULL,
    NULL, NULL, NULL, NULL,
    NULL, NULL, NULL,
    1799978400000000000, 2, 3, 0,
    1799978412000000000,
    1799978400000000000, 2000000000, 1799971207000000000,
    1, 4, 5,
    'db-1:412', 'timed out', 'slow'
), (
    'claimed', 3,
    1799971200000000000, 17, 1799971200000000000, NULL,
    1, 1799978402000000000,
    1799978400000000000, 2, 0, 1,
    99, 1799978401000000000, 1799978500000000000,
    NULL, NULL, NULL, NULL,
    NULL,
    NULL, NULL, NULL,
    0, 0, 0,
    'db-2:97', NULL, NULL
);
