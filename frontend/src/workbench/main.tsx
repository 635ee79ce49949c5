import { render } from "preact";
import "../shared/look.css";
import { App } from "./App.tsx";
import "./workbench.css";

render(<App />, document.getElementById("app")!);
