//! However a file is cut, batched or reopened, it gives the same rows, bad records and line numbers.

use fastrand::Rng;

use super::*;

fn jumble(random: &mut Rng, pieces: &[&[u8]], count: usize) -> Vec<u8> {
    (0..count).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect()
}

fn assert_same_every_way(format: Value, of: Value, start: &[u8], pieces: &[&[u8]]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut rows, mut bad) = (0, 0);
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let mark = if random.bool() { "\u{feff}" } else { "" };
        let count = random.usize(..60);
        let contents = [mark.as_bytes(), start, &jumble(random, pieces, count)].concat();
        std::fs::write(&file, &contents).unwrap();
        let max_record_bytes = random.bool().then(|| random.u64(8..24));
        let spec = plan::Source { max_record_bytes, ..spec(file.path(), format.clone(), &of) };

        let whole = read(&spec).unwrap();
        for (readers, batch_size, reopen) in [(1, 1, true), (random.u32(2..9), 2, true), (1000, 1024, false)] {
            let other = read_with(&spec, readers, batch_size, reopen).unwrap();
            assert_eq!(other, whole, "seed {seed}, {readers} readers: {}", contents.escape_ascii());
        }
        (rows, bad) = (rows + whole.rows.len(), bad + whole.bad.len());
    }
    assert!(rows > 300 && bad > 300, "{rows} rows and {bad} bad records");
}

#[test]
fn csv() {
    let pieces: &[&[u8]] =
        &[b"x,1\n", b"\"y\r\n,2\n\",3\r\n", b"a,b\n", b"\"", b"\"\"", b",", b"\n", b"\r", b"\r\n", b" ", b"7", b"\xff"];
    let of = record(&[("a", json!("string")), ("b", json!({"optional": int()}))]);
    assert_same_every_way(json!({"csv": {}}), of.clone(), b"title\n\r\na,b\r\n", pieces);
    assert_same_every_way(json!({"csv": {"header": false}}), of, b"", pieces);
}

#[test]
fn json_lines() {
    let pieces: &[&[u8]] = &[b"[1,2]\n", b"[]\r\n", b"[3,", b"4]", b"\n", b"\r", b" ", b"\""];
    assert_same_every_way(json!({"json-lines": {}}), json!({"list": int()}), b"", pieces);
}

#[test]
fn text() {
    let pieces: &[&[u8]] = &[b"word ", "é".as_bytes(), b"\n", b"\r", b"\r\n", b"\"", b"\xc3"];
    assert_same_every_way(json!({"text": {}}), json!("string"), b"", pieces);
}

#[test]
fn a_file_of_many_buffers_is_cut_evenly_and_read_exactly() {
    let random = &mut Rng::with_seed(7);
    let (mut contents, mut expected, mut line) = (b"n,note\r\n".to_vec(), Outcome::default(), 2);
    for number in 0..40_000 {
        let count = if number % 9000 == 1 { 150_000 } else { random.usize(..6) };
        let note = String::from_utf8(jumble(random, &[b"a", "é".as_bytes(), b"\r\n", b"5,", b"\""], count)).unwrap();
        let cell =
            if note.contains(['\n', ',', '"']) { format!("\"{}\"", note.replace('"', "\"\"")) } else { note.clone() };
        write!(contents, "{number},{cell}\r\n").unwrap();
        expected.lines.push(line);
        line += 1 + note.matches('\n').count() as u64;
        expected.rows.push(json!([number, note]));
    }
    let root = tempfile::tempdir().unwrap();
    let utf16 =
        format!("\u{feff}{}", str::from_utf8(&contents).unwrap()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes, ranges) in [("a.csv.gz", gzip(&contents), 1), ("wide.csv", utf16, 1), ("a.csv", contents, 3)] {
        std::fs::write(root.path().join(name), &bytes).unwrap();
        let spec = spec(&root.path().join(name), json!({"csv": {}}), &json!({"tuple": [int(), "string"]}));
        let splits = crate::source(&spec, storage()).unwrap().splits(3).unwrap();
        assert_eq!(splits.len(), ranges);
        assert!(splits.iter().all(|split| split.size.unwrap() > bytes.len() as u64 / 6));
        assert!(read_with(&spec, 3, 5000, true).unwrap() == expected, "{name}");
    }
}
