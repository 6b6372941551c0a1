// The review's course: which row is shown, and saving an answer before the next one is.

import { Lists } from "./lists.js";
import { Picker } from "./picker.js";
import { TagPicker } from "./tags.js";
import { byId, isolated, say, showEnd, showLast, showProgress, showRow, showSetup, showWait } from "./view.js";

const UNSEEN_MS = 300; // nobody has read a row this soon, so such a key was meant for the one before
const POLL_MS = 1000;
const HURRIED_POLL_MS = 200; // while the checker waits for a row
const TIMEOUT_MS = 8000;
const FORBIDDEN = 403;

const tab = crypto.randomUUID();
const lead = location.hash.slice(1);
const textOf = (answer) => picker.textOf(answer);
const lists = new Lists({ call, reopen, offer, textOf });

let who = sessionStorage.getItem("who") ?? ""; // if empty, the name that the command was given
let news; // the server's last word on the progress
let current = null; // the row on the screen
let ahead = []; // the rows that follow it
let last = null; // the answer that Undo would withdraw
let unsaved = null; // the parts of a phrase for what is being saved
let changes = 0; // answers and undos so far, to tell a reply that one of them has overtaken
let isCutOff = false;
let seen = false;
let seenTimer;
let pollNow = () => {};
const passed = new Set(JSON.parse(sessionStorage.getItem("passed"))); // the reasons to stop that the checker has gone on from

function post(name, body, options) {
  const headers = { "Content-Type": "application/json" };
  // Under the page's own policy, no-referrer, a browser may send its Origin as "null".
  const referrer = { referrer: "", referrerPolicy: "same-origin" };
  return fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify({ tab, who, lead, ...body }), ...referrer, ...options });
}

/** Tries until the server replies, and says so meanwhile. Every call is safe to repeat. */
async function call(name, body = {}, timeout = TIMEOUT_MS) {
  for (;;) {
    let reply;
    let content;
    try {
      reply = await post(name, body, { signal: AbortSignal.timeout(timeout) });
      if (reply.status !== FORBIDDEN) content = await reply.json();
    } catch {
      // The server is gone, or slow.
    }
    isCutOff = !content;
    markBusy();
    if (content) {
      say("connection");
      if (!reply.ok) throw new Error(content.error);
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
  showLast(last, textOf);
  showProgress(news);
  markBusy();
}

function present(row) {
  current = row;
  showRow(row);
  picker.reset(row.draft);
  picker.focus();
  seen = false;
  markBusy();
  clearTimeout(seenTimer);
  seenTimer = setTimeout(() => {
    seen = true;
    markBusy();
  }, UNSEEN_MS);
}

const mayAnswer = () => current !== null && seen && !unsaved && !isCutOff;

function markBusy() {
  byId("ask").ariaBusy = String(!mayAnswer());
}

async function fetchRows() {
  const before = changes;
  const held = [current, ...ahead].filter((row) => row && !row.isReopened);
  const reply = await call("rows", { held: held.map((row) => row.position), goingOn: passed.has("budget") });
  if (reply.classes !== picker.classes.length) offer(await call("setup"));
  if (changes !== before || unsaved) return;
  if (!news && reply.progress.answered > reply.progress.budget) passed.add("budget");
  const known = new Map([...held, ...reply.rows].map((row) => [row.position, row]));
  const following = reply.hand.filter((position) => (position !== current?.position || current.isReopened) && known.has(position));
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

/** Makes one change. `phrase` names it for the checker, and `done` moves the page on. */
async function save(name, body, { phrase, done }) {
  unsaved = phrase;
  markBusy();
  try {
    const reply = await call(name, body);
    say("notice");
    done(reply);
    last = reply.last;
  } catch (error) {
    say("notice", ...phrase, " was not saved. ", isolated(error.message), " Then try again.");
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
  const { position, look, final = false, isReopened } = current;
  const done = () => {
    current = null;
    if (isReopened) return;
    news.progress.answered += 1;
    news.waiting -= 1;
  };
  save("answer", { position, look, final, answer: choice.answer, note }, { phrase, done });
}

/** Shows a row out of turn. The one on the screen comes next. */
function interrupt(row) {
  if (current && !current.isReopened) ahead.unshift({ ...current, note: byId("note").value, draft: picker.draft });
  changes += 1;
  present(row);
}

function undo() {
  if (!last || unsaved || isCutOff) return;
  const { position, look, final, name, note, answer } = last;
  const done = ({ row }) => {
    interrupt({ ...row, look, final, note, draft: answer, earlier: ["You have withdrawn “", isolated(picker.textOf(answer)), "”."] });
    ahead = ahead.filter((one) => one.position !== position);
    news.progress.answered -= 1;
    news.waiting += 1;
  };
  save("undo", { position, look, final }, { phrase: ["Your undo of ", isolated(name)], done });
}

/** To change an answer, or to settle the row. */
async function reopen({ position, ...more }) {
  interrupt({ ...(await call("row", { position })), ...more, isReopened: true });
}

function leaveAsItIs() {
  current = null;
  draw();
}

function goOn() {
  passed.add(reasonToStop());
  if (!news.progress.worthContinuing) passed.add("advice");
  sessionStorage.setItem("passed", JSON.stringify([...passed]));
  draw();
  pollNow();
}

/** The rows in hand may be second looks at the new checker's own answers, so the tab starts afresh. */
function rename() {
  who = byId("who").value;
  sessionStorage.setItem("who", who);
  [current, ahead, last] = [null, [], null];
  changes += 1;
  showWait("Fetching rows…");
  pollNow();
}

function offer(setup) {
  picker.offer(setup.choices);
  lists.offer(setup);
}

function actionOf(event) {
  const withControl = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (withControl) return event.key === "z" ? undo : null;
  if (event.altKey) return null;
  if (event.key === "ArrowLeft") return undo;
  if (!current) return null;
  if (picker.savesWith?.(event)) return picker.save;
  if (event.key === "+") return () => byId("note").focus();
  const choice = picker.withKey(event.key);
  return choice ? () => picker.choose(choice) : null;
}

function onKey(event) {
  const { key, target } = event;
  if (event.isComposing || !key || document.querySelector("dialog[open]")) return;
  if (key === "Enter" && event.repeat) event.preventDefault(); // it would press a button again and again
  if (target === byId("note") || target === byId("who")) {
    if (key === "Enter" || key === "Escape") picker.focus();
    return;
  }
  if (target === byId("search") && target.value && (picker.matches.length || !picker.withKey(key))) return;
  const action = actionOf(event);
  if (action) {
    event.preventDefault();
    if (!event.repeat) action();
  } else if (picker.searches && /^\S$/u.test(key) && !event.ctrlKey && !event.metaKey) {
    byId("search").focus();
  }
}

addEventListener("beforeunload", (event) => {
  if (unsaved || (current && byId("note").value !== (current.note ?? ""))) event.preventDefault();
});
addEventListener("pagehide", () => {
  post("leave", {}, { keepalive: true }).catch(() => {}); // otherwise the rows come back after a while
});

const setup = await call("setup");
const picker = new (setup.hasTags ? TagPicker : Picker)(answer);
showSetup(setup);
offer(setup);
byId("who").value = who || setup.who;
byId("who").addEventListener("change", rename);
byId("keep").addEventListener("click", leaveAsItIs);
byId("undo").addEventListener("click", undo);
byId("go-on").addEventListener("click", goOn);
addEventListener("keydown", onKey);
poll();
