//! Checks a cron line, so that a bad one is found before Airflow imports its DAG.

pub const PRESETS: [&str; 5] = ["@hourly", "@daily", "@weekly", "@monthly", "@yearly"];

struct Field {
    name: &'static str,
    least: usize,
    most: usize,
    /// Of the values from `least` on.
    words: &'static str,
}

const FIELDS: [Field; 5] = [
    Field { name: "minute", least: 0, most: 59, words: "" },
    Field { name: "hour", least: 0, most: 23, words: "" },
    Field { name: "day of the month", least: 1, most: 31, words: "" },
    Field { name: "month", least: 1, most: 12, words: "jan feb mar apr may jun jul aug sep oct nov dec" },
    Field { name: "day of the week", least: 0, most: 7, words: "sun mon tue wed thu fri sat" },
];

/// The error says what is wrong.
pub fn check(line: &str) -> Result<(), String> {
    if PRESETS.contains(&line) {
        return Ok(());
    }
    let texts: Vec<&str> = line.split_whitespace().collect();
    let [.., weekdays] = <[&str; 5]>::try_from(&texts[..]).map_err(|_| "it does not have five fields")?;
    let values = FIELDS.iter().zip(texts).map(|(field, text)| field.values(text)).collect::<Result<Vec<_>, _>>()?;
    let longest = |month: &usize| match month {
        2 => 29,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    };
    // Days of the week count as well as days of the month, not only together with them.
    match weekdays == "*" && values[2].iter().min().copied() > values[3].iter().map(longest).max() {
        true => Err("its months have no such day".to_owned()),
        false => Ok(()),
    }
}

impl Field {
    fn values(&self, text: &str) -> Result<Vec<usize>, String> {
        let items = text.split(',').map(|item| self.item(item)).collect::<Option<Vec<_>>>();
        let wrong = || format!("the {} is {text}, where it takes {} to {}", self.name, self.least, self.most);
        items.map(|items| items.concat()).ok_or_else(wrong)
    }

    fn item(&self, item: &str) -> Option<Vec<usize>> {
        let number = |text: &str| text.parse::<usize>().ok().filter(|_| !text.starts_with('+'));
        let value = |text: &str| {
            let named = self.words.split_whitespace().position(|word| word.eq_ignore_ascii_case(text));
            let value = named.map(|index| index + self.least).or(number(text));
            value.filter(|value| (self.least..=self.most).contains(value))
        };
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let (from, to) = match range.split_once('-') {
            Some((from, to)) => (value(from)?, value(to)?),
            None if range == "*" => (self.least, self.most),
            None => (value(range)?, if step.is_some() { self.most } else { value(range)? }),
        };
        let step = step.map_or(Some(1), number).filter(|step| *step > 0 && from <= to)?;
        Some((from..=to).step_by(step).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn a_line_must_be_sound_and_come_true() {
        for line in ["@daily", "*/15 6-18 * * mon-fri", "0 0 29 2 *", "0 0 31 2 sun", "0 0 31 2/1 *", "0 0 1,31 feb *"]
        {
            assert_eq!(check(line), Ok(()), "{line}");
        }
        for (line, why) in [
            ("0 0 * *", "five fields"),
            ("0 25 * * *", "the hour is 25"),
            ("*/0 * * * *", "the minute"),
            ("0 0 * * fri-mon", "the day of the week"),
            ("0 0 31 2,apr *", "no such day"),
        ] {
            assert!(check(line).is_err_and(|found| found.contains(why)), "{line}");
        }
    }
}
