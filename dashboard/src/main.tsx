import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/shell.css";
import "./styles/parts.css";
import "./styles/graph.css";
import "./styles/job.css";
import "./styles/pages.css";

import { render } from "preact";
import { App } from "./app";

render(<App />, document.getElementById("app")!);
