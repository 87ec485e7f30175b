//! Two loaders of one batch, made to meet at the worst moment.

use serde_json::json;

use super::Case;

under_each_strategy!(
    two_first_loads_leave_one_copy on embedded and snowflake,
    a_stalled_loader_cannot_undo_a_newer_load on embedded and snowflake,
);

fn two_first_loads_leave_one_copy(mut case: Case) {
    case.stage();
    let loaders = if case.project.is_embedded() {
        let _occupied = case.occupy_warehouse();
        [case.start("load"), case.start("load")].map(|loader| loader.until(|log| log.contains("waiting for")))
    } else {
        let commit = case.cloud().arm(&json!({"action": "hold", "match": "^COMMIT"}));
        let first = case.start("load").until(|_| case.cloud().has_struck(&commit));
        // With no lock, the second would finish here.
        let second = case.start("load").until(|log| case.cloud().waits_for_a_lock() || log.contains("loaded"));
        case.bronze_is_old("before the first COMMIT");
        case.cloud().release(&commit);
        [first, second]
    };
    for loader in loaders {
        loader.finish().succeeds();
    }
    case.bronze_is_new("after both");
    assert_eq!(case.project.rows("SELECT COUNT(*) FROM OPS.LOADS WHERE LOAD_NUMBER = 1"), ["1"]);
}

fn a_stalled_loader_cannot_undo_a_newer_load(mut case: Case) {
    case.stage();
    case.withdraw();
    let (stalled, hold) = if case.project.is_embedded() {
        let _occupied = case.occupy_warehouse();
        (case.start("load").until(|log| log.contains("waiting for")).signal("STOP"), None)
    } else {
        let begin = case.cloud().arm(&json!({"action": "hold", "match": "^BEGIN"}));
        (case.start("load").until(|_| case.cloud().has_struck(&begin)), Some(begin))
    };
    case.deliver();
    case.step("run").succeeds();
    hold.inspect(|begin| case.cloud().release(begin));
    // Under `append` no later delivery stands in for its rows, so it must say that they did not load.
    let code = if case.strategy == "append" { 75 } else { 0 };
    stalled.signal("CONT").finish().exits(code).says(&["a newer attempt has loaded"]);
    case.is_as_after_a_clean_run("after the stalled loader woke");
}
