import { render } from "preact";
import { App } from "./App";
import { messageOf } from "./backend/backend";
import { openExported } from "./backend/exported";
import { connect } from "./backend/server";
import { Empty } from "./components/Empty";

const engine = document.querySelector("script.engine")?.textContent;
const root = document.body.appendChild(document.createElement("div"));
root.className = "app";

(engine ? openExported(engine) : connect()).then(
  (backend) => render(<App backend={backend} />, root),
  (error: unknown) =>
    render(<Empty title="The viewer cannot start">{messageOf(error)}</Empty>, root),
);
