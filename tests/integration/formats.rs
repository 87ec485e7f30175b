//! What earlier releases stored must still open. `formats/` holds their lakes and warehouses, and is never edited.

use std::fs;

use crate::harness::{DAY2, DAY3, Project};

fn restored(name: &str) -> Project {
    let (project, folder) = (Project::new(), format!("tests/integration/formats/{name}/"));
    project.copy_from_repository(&format!("{folder}**/*"));
    for file in project.files(&format!("{folder}**/*")) {
        let place = file.replacen(&folder, "", 1).replacen("lake/", ".medalist/", 1);
        project.write(&place, fs::read(project.path(&file)).unwrap());
    }
    for statement in project.read("warehouse.sql").split_terminator(";\n") {
        project.medalist(&["query", statement]).succeeds();
    }
    project
}

#[test]
fn batches_are_verified_continued_and_replayed() {
    let project = &restored("batches");
    assert_eq!(project.medalist(&["verify", "--json"]).succeeds().summary()["verify"][0]["rows"], 3);
    assert_eq!(project.medalist(&["transform", "--json"]).succeeds().summary()["models"][0]["change"], "unchanged");
    project.medalist(&["status"]).succeeds();
    assert_eq!(project.run(DAY3, "id,name,amount\n3,c,1\n").succeeds().summary()["models"][0]["change"], "updated");
    assert_eq!(project.rows("SELECT * FROM GOLD.FCT_T ORDER BY 1"), ["1|40.00", "2|7.10", "3|1.00"]);

    let bronze = || project.rows("SELECT * FROM BRONZE.SRC_T ORDER BY RECORD_HASH");
    let before = bronze();
    project.rows("DELETE FROM BRONZE.SRC_T");
    project.medalist(&["replay"]).succeeds();
    assert_eq!(bronze(), before);
}

#[test]
fn sources_go_on_from_their_positions() {
    let project = &restored("positions");
    let rows = "CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1), (2), (3)";
    rusqlite::Connection::open(project.path("shop.db")).unwrap().execute_batch(rows).unwrap();
    project.write("drop/a.csv", "id\n1\n");
    project.write("drop/b.csv", "id\n2\n");
    project.medalist(&["run", "--batch-id", DAY2]).succeeds();
    assert_eq!(project.rows("SELECT ID FROM BRONZE.SRC_T ORDER BY 1"), ["2", "3"]);
    assert_eq!(project.rows("SELECT ID FROM BRONZE.SRC_DROP ORDER BY 1"), ["1", "2"]);
    project.medalist(&["verify"]).succeeds();
}
