pipelines:
  t:
    source: { type: file, path: "data/{batch_id}.*" }
    table: SRC_T
    key: [id]
    silver:
      columns: { id: INTEGER, name: VARCHAR, amount: "NUMBER(10,2)" }
