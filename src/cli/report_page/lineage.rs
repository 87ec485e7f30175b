//! Lays out one client's tables from source to gold, each to the right of what it reads.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    commands::status::ClientStatus,
    domain::{Schema, TableName, wording::count},
};

const WIDTH: usize = 196;
const HEIGHT: usize = 42;
const COLUMN: usize = WIDTH + 44;
const ROW: usize = HEIGHT + 14;
/// The characters that fit in a box. Its tooltip has them all.
const FITTING: usize = 26;

#[derive(Serialize)]
struct Shape {
    x: usize,
    y: usize,
    layer: String,
    name: String,
    note: String,
    title: String,
    is_behind: bool,
}

#[derive(Default)]
struct Drawing {
    shapes: Vec<Shape>,
    edges: Vec<String>,
}

/// A column and a row.
type Place = (usize, usize);

impl Drawing {
    /// Takes the first free row that is not above all of `parents`.
    fn add(&mut self, column: usize, parents: &[Place], [layer, name, note]: [&str; 3], is_behind: bool) -> Place {
        let (x, mut row) = (column * COLUMN, parents.iter().map(|(_, row)| *row).min().unwrap_or(0));
        while self.shapes.iter().any(|shape| (shape.x, shape.y) == (x, row * ROW)) {
            row += 1;
        }
        let y = row * ROW;
        for (column, row) in parents {
            let (from_x, from_y, to_y) = (column * COLUMN + WIDTH, row * ROW + HEIGHT / 2, y + HEIGHT / 2);
            // An edge that skips columns runs between the rows, so that it seems to touch no box on its way.
            let (lane_x, lane_y) = (from_x + COLUMN - WIDTH, from_y + ROW / 2);
            let (last_x, curve) = (x - (COLUMN - WIDTH), |x: usize, y: usize, end_y: usize| {
                let middle = x + (COLUMN - WIDTH) / 2;
                format!("C{middle} {y} {middle} {end_y} {} {end_y}", x + COLUMN - WIDTH)
            });
            self.edges.push(match lane_x == x {
                true => format!("M{from_x} {from_y}{}", curve(from_x, from_y, to_y)),
                false => format!(
                    "M{from_x} {from_y}{}H{last_x}{}",
                    curve(from_x, from_y, lane_y),
                    curve(last_x, lane_y, to_y)
                ),
            });
        }
        let (title, layer) = (format!("{name}: {note}"), layer.to_lowercase());
        self.shapes.push(Shape { x, y, layer, name: shortened(name), note: shortened(note), title, is_behind });
        (column, row)
    }
}

pub fn draw(client: &ClientStatus) -> Value {
    let (mut drawing, mut places) = (Drawing::default(), HashMap::<&TableName, Place>::new());
    for pipeline in &client.pipelines {
        let origin = pipeline.origin.as_deref().unwrap_or("source");
        let source = drawing.add(0, &[], ["source", pipeline.pipeline.as_str(), origin], false);
        let note = format!("bronze, {}", pipeline.bronze_rows.map_or("not loaded".into(), |rows| count(rows, "row")));
        let words = ["bronze", pipeline.bronze.table.as_str(), &note];
        places.insert(&pipeline.bronze, drawing.add(1, &[source], words, false));
    }
    // Each model comes after those that it reads, and no silver reads gold.
    let (silver, gold): (Vec<_>, Vec<_>) = client.models.iter().partition(|model| model.name.schema == Schema::Silver);
    let mut first_column = 2;
    for layer in [silver, gold] {
        let mut next_layer = first_column;
        for model in layer {
            let mut parents = Vec::new();
            for table in &model.reads {
                let note = format!("{}.{}", table.database.as_str(), table.schema.as_str());
                let elsewhere = || drawing.add(1, &[], ["elsewhere", table.table.as_str(), &note], false);
                parents.push(*places.entry(table).or_insert_with(elsewhere));
            }
            let column = parents.iter().map(|(column, _)| column + 1).fold(first_column, usize::max);
            let size = match (model.exists, model.rows) {
                (false, _) => "not built".to_owned(),
                (true, None) => "a view".to_owned(),
                (true, Some(rows)) => count(rows, "row") + if model.loads_behind > 0 { ", behind" } else { "" },
            };
            let schema = model.name.schema.as_str();
            let note = format!("{}, {size}", schema.to_lowercase());
            let words = [schema, model.name.table.as_str(), &note];
            places.insert(&model.name, drawing.add(column, &parents, words, model.loads_behind > 0));
            next_layer = next_layer.max(column + 1);
        }
        first_column = next_layer;
    }
    json!({
        "width": drawing.shapes.iter().map(|shape| shape.x + WIDTH + 4).max(),
        "height": drawing.shapes.iter().map(|shape| shape.y + ROW).max(),
        "box": {"width": WIDTH, "height": HEIGHT},
        "shapes": drawing.shapes,
        "edges": drawing.edges,
    })
}

fn shortened(text: &str) -> String {
    match text.chars().nth(FITTING) {
        Some(_) => text.chars().take(FITTING - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}
