# Debezium-style change records, applied in order. docs/guides/change-feeds.md walks through it.
database: ACME_DB
pipelines:
  customers:
    source:
      type: file
      path: drop/*.jsonl
      new_files_only: true
      skip_null_lines: true # the tombstone after each delete
    table: CUSTOMER_CHANGES # in BRONZE: every change, as it was sent
    silver: # each customer as they are now
      table: CUSTOMERS
      key: id
      latest_by: [lsn, captured_at]
      deleted_when: COALESCE(OP, PAYLOAD_OP) = 'd'
      max_quarantined: 0 # a change that cannot be applied fails the run
      columns: # the `payload` names are for records that come as {schema, payload}
        id: { type: INTEGER, from: [after.id, before.id, payload.after.id, payload.before.id] }
        name: { type: VARCHAR, required: true, from: [after.name, payload.after.name] }
        email: { type: VARCHAR, from: [after.email, payload.after.email] }
        lsn: { type: INTEGER, required: true, from: [source.lsn, payload.source.lsn] }
        captured_at: { type: TIMESTAMP_NTZ, format: epoch_millis, from: [ts_ms, payload.ts_ms] }
