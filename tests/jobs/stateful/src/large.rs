//! State of one shape that outgrows a small slot. Each long key comes twice, and the results are added up.

use tidemill::{
    Context, Function, KeyedContext, KeyedProcess, ListState, Millis, OperatorState, Session, Stream, Timer, Timestamp,
    Tumbling, ValueState,
};

use crate::{Args, END};

/// A number padded to 2,000 digits, and how often it has come.
type Row = (String, i64);

fn worth((digits, times): &Row) -> i64 {
    digits.parse::<i64>().expect("a number") * times
}

struct Keep {
    shape: String,
    value: ValueState<Row>,
    list: ListState<Row>,
}

impl KeyedProcess for Keep {
    type Key = String;
    type In = Row;
    type Out = i64;

    fn on_record(&mut self, row: Row, context: &KeyedContext<String, i64>) {
        if self.shape == "values" {
            let row = self.value.take().map_or(row, |(digits, times)| (digits, times + 1));
            context.emit(worth(&row));
            return self.value.set(row);
        }
        if self.shape == "list" {
            self.list.push(row);
        }
        context.set_timer(Timer::Event(Timestamp::from_millis(END)));
    }

    fn on_timer(&mut self, _: Timer, context: &KeyedContext<String, i64>) {
        context.emit(worth(&(context.key().clone(), 1)) + self.list.iter().map(|row| worth(&row)).sum::<i64>());
    }
}

struct Sum(OperatorState<i64>);

impl Function for Sum {
    type In = i64;
    type Out = i64;

    fn on_record(&mut self, number: i64, _: &Context<i64>) {
        let sum = number + self.0.take().iter().sum::<i64>();
        self.0.push(sum);
    }

    fn on_end(&mut self, context: &Context<i64>) {
        context.emit(self.0.get().iter().sum());
    }
}

pub fn describe(numbers: &Stream<i64>, args: &Args) {
    let (keys, shape) = (args.count / 2, args.shape.clone());
    let one_key = shape == "list" || shape == "rows";
    let rows = numbers.map(move |number| (format!("{:02000}", number % keys), 1));
    let rows = rows.key_by(move |row: &Row| if one_key { "0".to_owned() } else { row.0.clone() });
    let add = |row: &mut Row, later: Row| row.1 += later.1;
    let results = match args.shape.as_str() {
        "aggregates" => rows.window(Tumbling::of(Millis(END))).reduce(add).id("large").map(|it| worth(&it.value)),
        "sessions" => rows.window(Session::with_gap(Millis(END))).reduce(add).id("large").map(|it| worth(&it.value)),
        "rows" => rows
            .window(Tumbling::of(Millis(END)))
            .process(|_, _, rows, context| context.emit(rows.map(|row| worth(&row)).sum()))
            .id("large"),
        _ => rows.process(|states| Keep { shape, value: states.value("value"), list: states.list("list") }).id("large"),
    };
    results.apply(|states| Sum(states.list("sum"))).id("sum").print();
}
