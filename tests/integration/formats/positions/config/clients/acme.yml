pipelines:
  t:
    source: { type: database, url: "sqlite:shop.db", table: t, watermark: id }
    table: SRC_T
  drop:
    source: { type: file, path: "drop/*.csv", new_files_only: true, settle: 0s }
    table: SRC_DROP
