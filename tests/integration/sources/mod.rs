//! The sources other than files: each API against a server written from its vendor's contract, and real databases.

mod bamboohr;
mod conformance;
mod database;
mod gladly;
mod gmail;
mod google;
mod google_sheets;
mod medallia;
#[cfg(feature = "mongodb")]
mod mongodb;
mod rest;
mod salesforce;
mod sprout;
mod watermarks;
