
"use strict";
const page = document.documentElement;
const [graph, search, matched, tip] = ["frames", "search", "matched", "tip"].map((id) => document.getElementById(id));
const CHARACTER_WIDTH = 6.6;

// In depth-first order. The script's own tooltip replaces the browser's slow one.
const frames = Array.from(graph.children, (element) => {
  const [title, , label] = element.children;
  const [name, details] = title.textContent.split("\n");
  title.remove();
  const number = (attribute) => parseFloat(element.getAttribute(attribute));
  const depth = number("y") / Number(page.dataset.row);
  return { element, label, name, details, depth, x: number("x"), width: number("width") };
});
const frameOf = new Map(frames.map((frame) => [frame.element, frame]));
let focused = frames[0];

// Parameters go first and then the outer names, since the method's own name says the most.
function fit(name, pixels) {
  const room = Math.floor((pixels - 6) / CHARACTER_WIDTH);
  if (room < 3) return "";
  if (name.length <= room) return name;
  let short = name.replace(/(.)\(.*$/, "$1");
  for (let outer; short.length > room && (outer = /^\w+(<[^<>]*>)?(\.|::)(?=.)/.exec(short)); ) {
    short = short.slice(outer[0].length);
  }
  return short.length <= room ? short : Array.from(short).slice(0, room - 1).join("") + "…";
}

function zoom(target) {
  focused = target;
  const pixels = page.getBoundingClientRect().width * 0.98;
  for (const frame of frames) {
    const above = frame.depth < target.depth;
    const [inner, outer] = above ? [target, frame] : [frame, target];
    const middle = inner.x + inner.width / 2;
    const shown = middle > outer.x && middle < outer.x + outer.width;
    frame.element.style.display = shown ? "" : "none";
    if (!shown) continue;
    const width = above ? 1 : frame.width / target.width;
    frame.element.setAttribute("x", (above ? 0 : (100 * (frame.x - target.x)) / target.width) + "%");
    frame.element.setAttribute("width", 100 * width + "%");
    frame.element.classList.toggle("above", above);
    frame.label.textContent = fit(frame.name, width * pixels);
  }
}

function highlight() {
  const wanted = search.value.toLowerCase();
  let share = 0;
  let countedDepth = Infinity;
  for (const frame of frames.slice(1)) {
    const hit = wanted !== "" && frame.name.toLowerCase().includes(wanted);
    frame.element.classList.toggle("match", hit);
    if (frame.depth <= countedDepth) {
      countedDepth = hit ? frame.depth : Infinity;
      if (hit) share += frame.width;
    }
  }
  graph.classList.toggle("searching", wanted !== "");
  matched.textContent = wanted && `${share.toFixed(1)}% matched`;
}

function showTip(event) {
  const frame = frameOf.get(event.target.parentNode);
  tip.setAttribute("visibility", frame ? "visible" : "hidden");
  if (!frame) return;
  const [box, name, details] = tip.children;
  const bounds = page.getBoundingClientRect();
  name.textContent = fit(frame.name, bounds.width * 0.9);
  details.textContent = frame.details;
  const width = Math.max(name.getComputedTextLength(), details.getComputedTextLength()) + 20;
  box.setAttribute("width", width);
  const x = Math.max(0, Math.min(event.clientX - bounds.left + 12, bounds.width - width - 4));
  const below = event.clientY + 66 < Math.min(innerHeight, bounds.bottom);
  tip.setAttribute("transform", `translate(${x} ${event.clientY - bounds.top + (below ? 18 : -58)})`);
}

graph.addEventListener("click", (event) => zoom(frameOf.get(event.target.parentNode) ?? focused));
page.addEventListener("mousemove", showTip);
search.addEventListener("input", highlight);
addEventListener("resize", () => zoom(focused));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    search.value = "";
    highlight();
    zoom(frames[0]);
  } else if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
zoom(focused);
