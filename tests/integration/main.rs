//! Every test that drives the real binary, in one crate so that it is linked once.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
mod harness;

mod airflow;
mod azure;
mod change_feeds;
mod commands;
mod config;
mod config_schema;
mod damaged_warehouse;
mod data_tests;
mod dbt;
mod doctor;
mod faults;
mod field_reports;
mod file_drops;
mod file_source;
mod formats;
mod hidden_columns;
mod history;
mod incremental;
mod incremental_history;
mod inspect;
mod late_rows;
mod lineage;
mod loading;
mod logs;
mod migrate;
mod migrate_interop;
mod models;
mod packed_files;
mod pending;
mod plan;
mod properties;
mod prune;
mod remote_files_https;
mod remote_files_sftp;
mod report;
mod reruns;
mod sample;
mod saved_files;
mod secrets;
mod silver;
mod silver_property;
mod sources;
mod sqlfluff;
mod status;
mod stories;
mod templates;
mod watch;
mod watermarks;
