// The review's course: which row is shown, and saving an answer before the next one is.

import { Picker } from "./picker.js";
import { byId, isolated, say, showEnd, showLast, showProgress, showRow, showSetup, showWait } from "./view.js";

const UNSEEN_MS = 300; // nobody has read a row this soon, so such a key was meant for the one before
const POLL_MS = 1000;
const HURRIED_POLL_MS = 200; // while the checker waits for a row
const TIMEOUT_MS = 8000;
const FORBIDDEN = 403;
const CONFLICT = 409;

// A reload hands the tab's name on, and so its undo. While the page is open nothing is stored for a copy to inherit.
const tab = sessionStorage.getItem("tab") ?? crypto.randomUUID();
sessionStorage.removeItem("tab");

let picker;
let news; // the server's last word on the progress
let current = null; // the row on the screen
let ahead = []; // the rows that follow it
let last = null; // the answer that Undo would withdraw
let unsaved = null; // the parts of a phrase for what is being saved
let changes = 0; // answers and undos so far, to tell a reply that one of them has overtaken
let seen = false;
let seenTimer;
let pollNow = () => {};
const passed = new Set(); // the reasons to stop that the checker has gone on from

class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

function post(name, body, options) {
  const headers = { "Content-Type": "application/json" };
  // Under the page's own policy, no-referrer, a browser may send its Origin as "null".
  const referrer = { referrer: "", referrerPolicy: "same-origin" };
  return fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify({ tab, ...body }), ...referrer, ...options });
}

/** Tries until the server replies, and says so meanwhile. Every call is safe to repeat. */
async function call(name, body = {}) {
  for (;;) {
    let reply;
    let content;
    try {
      reply = await post(name, body, { signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (reply.status !== FORBIDDEN) content = await reply.json();
    } catch {
      // The server is gone, or slow.
    }
    if (content) {
      say("connection");
      if (!reply.ok) throw new Refused(reply.status, content.error);
      return content;
    }
    sayGone(reply?.status === FORBIDDEN);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

function sayGone(restarted) {
  const cause = restarted
    ? "The review has been started again. Go on at the new address in the terminal."
    : "demur does not answer, and this page keeps trying. If it has stopped, run “demur review” again and open the new address.";
  const loss = unsaved ? [...unsaved, " may not be saved. All earlier answers are."] : ["All your answers are saved."];
  say("connection", `${cause} `, ...loss);
}

function reasonToStop() {
  const { answered, budget, worthContinuing } = news.progress;
  if (news.exhausted && news.waiting <= 0 && ahead.length === 0) return "complete";
  if (answered >= budget && !passed.has("budget")) return "budget";
  if (!worthContinuing && !passed.has("advice")) return "advice";
  return null;
}

/** A row that is on the screen stays there, whatever the news. */
function draw() {
  if (!current) {
    const reason = reasonToStop();
    if (reason) showEnd(reason, news.progress);
    else if (ahead.length) present(ahead.shift());
    else if (news.exhausted && news.hand.length === 0) showWait("The last rows are open in another tab. Answer them there, or close it.");
    else showWait("Choosing the next rows…");
  }
  showLast(last);
  showProgress(news);
  markBusy();
}

function present(row) {
  current = row;
  showRow(row);
  picker.reset(row);
  picker.focus();
  seen = false;
  clearTimeout(seenTimer);
  seenTimer = setTimeout(() => {
    seen = true;
    markBusy();
  }, UNSEEN_MS);
}

const mayAnswer = () => current !== null && seen && !unsaved;

function markBusy() {
  byId("ask").ariaBusy = String(!mayAnswer());
}

async function fetchRows() {
  const before = changes;
  const held = [current, ...ahead].filter(Boolean);
  const reply = await call("rows", { held: held.map((row) => row.position), goingOn: passed.has("budget") });
  if (changes !== before || unsaved) return;
  const known = new Map([...held, ...reply.rows].map((row) => [row.position, row]));
  const following = reply.hand.filter((position) => position !== current?.position && known.has(position));
  ahead = following.map((position) => known.get(position));
  news = reply;
  last = reply.last;
  const stuck = "demur cannot update its figures or choose new rows, and will try again. Your answers are still saved. ";
  if (reply.failure) say("failure", stuck, isolated(reply.failure));
  else say("failure");
  draw();
}

async function poll() {
  for (;;) {
    const asked = new Promise((resolve) => (pollNow = resolve));
    try {
      await fetchRows();
    } catch (error) {
      say("failure", "demur cannot read the audit folder, and will try again. ", isolated(error.message));
    }
    setTimeout(pollNow, byId("wait").hidden ? POLL_MS : HURRIED_POLL_MS);
    await asked;
  }
}

/** Makes one change. `phrase` names it for the checker, and `done` and `overtaken` move the page on. */
async function save(name, body, { phrase, done, overtaken }) {
  unsaved = phrase;
  markBusy();
  try {
    const reply = await call(name, { ...body, who: byId("who").value });
    say("notice");
    done(reply);
    last = reply.last;
  } catch (error) {
    if (error.status === CONFLICT) {
      say("notice", ...phrase, " was not saved, because someone has answered that row elsewhere.");
      overtaken();
    } else {
      say("notice", ...phrase, " was not saved. ", isolated(error.message), " Then try again.");
    }
  }
  unsaved = null;
  changes += 1;
  draw();
  pollNow();
}

function answer(choice) {
  if (!mayAnswer()) return;
  const note = byId("note").value;
  const noted = note ? [", with the note “", isolated(note), "”,"] : [];
  const phrase = ["Your answer “", isolated(choice.text), "” for ", isolated(current.name), ...noted];
  const overtaken = () => (current = null);
  const done = () => {
    current = null;
    news.progress.answered += 1;
    news.waiting -= 1;
  };
  save("answer", { position: current.position, choice: choice.place, note }, { phrase, done, overtaken });
}

function undo() {
  if (!last || unsaved) return;
  const { position, name, note } = last;
  const done = ({ row }) => {
    if (current) ahead.unshift({ ...current, note: byId("note").value });
    ahead = ahead.filter((one) => one.position !== position);
    news.progress.answered -= 1;
    news.waiting += 1;
    present({ ...row, note });
  };
  save("undo", { position }, { phrase: ["Your undo of ", isolated(name)], done, overtaken: () => (last = null) });
}

function goOn() {
  passed.add(reasonToStop());
  if (!news.progress.worthContinuing) passed.add("advice");
  draw();
  pollNow();
}

function actionOf(event) {
  const withControl = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (withControl) return event.key === "z" ? undo : null;
  if (event.altKey) return null;
  if (event.key === "ArrowLeft") return undo;
  if (!current) return null;
  if (event.key === "+") return () => byId("note").focus();
  const choice = picker.withKey(event.key);
  return choice ? () => answer(choice) : null;
}

function onKey(event) {
  const { key, target } = event;
  if (event.isComposing || !key) return;
  if (key === "Enter" && event.repeat) event.preventDefault(); // it would press a button again and again
  if (target === byId("note") || target === byId("who")) {
    if (key === "Enter" || key === "Escape") picker.focus();
    return;
  }
  if (target === byId("search") && target.value) return;
  const action = actionOf(event);
  if (action) {
    event.preventDefault();
    if (!event.repeat) action();
  } else if (picker.searches && /^\S$/u.test(key) && !event.ctrlKey && !event.metaKey) {
    byId("search").focus();
  }
}

addEventListener("beforeunload", (event) => {
  if (unsaved || (current && byId("note").value !== current.note)) event.preventDefault();
});
addEventListener("pagehide", () => {
  sessionStorage.setItem("tab", tab);
  post("leave", {}, { keepalive: true }).catch(() => {}); // otherwise the rows come back after a while
});
addEventListener("pageshow", () => sessionStorage.removeItem("tab"));

const setup = await call("setup");
showSetup(setup);
picker = new Picker(setup.choices, answer);
byId("who").value = sessionStorage.getItem("who") ?? setup.who;
byId("who").addEventListener("input", () => sessionStorage.setItem("who", byId("who").value));
byId("undo").addEventListener("click", undo);
byId("go-on").addEventListener("click", goOn);
addEventListener("keydown", onKey);
poll();
