import { render } from "preact";
import { App } from "./App";
import { messageOf } from "./backend/backend";
import { connect } from "./backend/server";
import { Empty } from "./components/Empty";
import { openEmbedded } from "./offline/backend";

const embedded = document.getElementById("recording")?.textContent;
const root = document.body.appendChild(document.createElement("div"));
root.className = "app";

(embedded ? openEmbedded(embedded) : connect()).then(
  (backend) => render(<App backend={backend} />, root),
  (error: unknown) =>
    render(<Empty title="The viewer cannot start">{messageOf(error)}</Empty>, root),
);
