import { Files, job, minutes, Print, seconds, t, Tumbling, Watermarks, type Infer } from "tidemill";

const Reading = t.record({ sensor: t.string(), at: t.timestamp(), celsius: t.float() });

const SAMPLE: Infer<typeof Reading>[] = [
  { sensor: "roof", at: new Date("2030-01-01T09:00:05Z"), celsius: 4.5 },
  { sensor: "roof", at: new Date("2030-01-01T09:00:58Z"), celsius: 5.5 },
  { sensor: "roof", at: new Date("2030-01-01T09:01:02Z"), celsius: 6 },
];

export default job(
  {
    description: "Each sensor's highest temperature in each minute",
    args: { input: t.string().optional().help("A CSV file of sensor,at,celsius. Without it, a sample is used") },
  },
  (env, { input }) => {
    const readings = input === null ? env.fromIter(SAMPLE) : env.read(Files.csv(input, Reading));
    readings
      .id("readings")
      .eventTime((reading) => reading.at, Watermarks.lag(seconds(10)))
      .keyBy((reading) => reading.sensor)
      .window(Tumbling.of(minutes(1)))
      .reduce((highest, reading) => (reading.celsius > highest.celsius ? reading : highest))
      .id("highest")
      .map(({ key, start, value }) => ({ sensor: key, minute: new Date(start), celsius: value.celsius }))
      .write(Print.jsonLines())
      .id("minutes");
  },
);
