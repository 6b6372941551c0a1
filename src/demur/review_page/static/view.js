// Draws the page. Users' text only ever becomes text nodes.

const PROSE_LENGTH = 32; // a longer cell gets the whole width
const FEW_CELLS = 3; // so do all cells of a row with no more than these
const CELLS_UNFOLDED = 120; // drawing thousands of columns would hold up every row

export const byId = (id) => document.getElementById(id);

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** A user's text, isolated so that right-to-left writing cannot reorder the sentence around it. */
export const isolated = (text) => element("bdi", text);
export const thousands = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Without case or accents. */
export const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

/** Sets an element's content, and hides it if there is none. The same text is not set twice, nor read out twice. */
export function say(id, ...parts) {
  const target = byId(id);
  const content = element("span", ...parts);
  if (target.textContent !== content.textContent) target.replaceChildren(content);
  target.hidden = parts.length === 0;
}

let hasTags = false;

export function showSetup(setup) {
  ({ hasTags } = setup);
  if (hasTags) speakOfTags();
  document.title = `Label review: ${setup.title}`;
  byId("title").textContent = setup.title;
  byId("command").textContent = setup.nextCommand;
  byId("note").maxLength = setup.longestNote;
  byId("who").maxLength = byId("new-class").maxLength = setup.longestName;
  byId("who").placeholder = setup.who;
}

function speakOfTags() {
  for (const one of document.querySelectorAll("[data-for-tags]")) one.textContent = one.dataset.forTags;
  byId("new-class").placeholder = byId("new-class").ariaLabel = "A tag that is missing";
  byId("matches").ariaLabel = "Tags";
  document.querySelector("option[value=other]").remove();
  document.body.classList.add("tags");
}

function showOnly(...ids) {
  for (const id of ["wait", "row", "ask", "end"]) byId(id).hidden = !ids.includes(id);
}

export function showWait(text) {
  say("wait", text);
  showOnly("wait");
}

/** A row that comes back has the parts of a sentence on its `earlier` answers. */
export function showRow(row) {
  byId("row").dataset.position = row.position;
  byId("row-name").replaceChildren(isolated(row.name));
  say("earlier", ...(row.earlier ?? []));
  byId("keep").hidden = !row.isReopened;
  const question = hasTags ? "Which tags does it have?" : "What is the true label?";
  say("question", row.final ? `Settle it for good. ${question}` : question);
  byId("note").value = row.note ?? "";
  byId("pictures").replaceChildren(...row.pictures.map(figure));
  showCells(row.cells, CELLS_UNFOLDED);
  showOnly("row", "ask");
  byId("row").parentElement.scrollTop = 0;
  scrollTo(0, 0);
}

function figure({ column, source, fault }) {
  const picture = source ? Object.assign(element("img"), { src: source, alt: "The picture of this row" }) : element("p", fault);
  return element("figure", element("figcaption", isolated(column)), picture);
}

function showCells(cells, most) {
  const isProse = (text) => cells.length <= FEW_CELLS || text.length > PROSE_LENGTH || text.includes("\n");
  const shown = cells.filter(([, text], at) => at < most || isProse(text));
  const list = document.createDocumentFragment();
  for (const [column, text] of shown) {
    const value = element("dd", text);
    const cell = element("div", element("dt", isolated(column)), value);
    value.dir = "auto";
    cell.classList.toggle("prose", isProse(text));
    list.append(cell);
  }
  byId("cells").replaceChildren(list);
  byId("more").hidden = shown.length === cells.length;
  byId("more").textContent = `Show ${counted(cells.length - shown.length, "more column")}`;
  byId("more").onclick = () => showCells(cells, Infinity);
}

/** `reason` is "budget", "advice" or "complete". */
export function showEnd(reason, progress) {
  const titles = {
    budget: `That makes the ${counted(progress.budget, "answer")} you planned.`,
    advice: "This is a good place to stop.",
    complete: "There is no row left to check.",
  };
  const isNew = byId("end").hidden;
  say("end-title", titles[reason]);
  say("end-text", reason === "complete" ? "Every answer is saved." : `Every answer is saved. ${progress.advice}`);
  byId("go-on").hidden = reason === "complete";
  showOnly("end");
  if (isNew) {
    scrollTo(0, 0);
    byId("end-title").focus({ preventScroll: true });
  }
}

export function showLast(last, textOf) {
  byId("undo").disabled = !last;
  if (last) say("last", isolated(last.name), last.final ? ": settled as " : ": saved ", element("b", isolated(textOf(last.answer))));
  else say("last", "Nothing to undo.");
}

export function showProgress({ progress, fittedAt, refitting }) {
  const { answered, budget } = progress;
  const plan = answered > budget ? ` answers, ${thousands(budget)} planned` : ` of ${thousands(budget)} answers`;
  say("count", element("b", thousands(answered)), plan);
  byId("bar").max = Math.max(budget, 1);
  byId("bar").value = answered;

  const axisEnd = 1.1 * Math.max(progress.givenWrong?.high ?? 0, progress.stillWrong?.high ?? 0, 0.001);
  showShare("givenWrong", progress.givenWrong, axisEnd);
  showShare("stillWrong", progress.stillWrong, axisEnd);
  say("changed", progress.changes);
  say("advice", byId("end").hidden ? progress.advice : "");
  const asOf = fittedAt ? `These figures are as of ${counted(fittedAt, "answer")}.` : "";
  say("as-of", refitting ? `${asOf} Updating…` : asOf);
  byId("figures").hidden = false;
}

function showShare(id, share, axisEnd) {
  const [, sentence, gauge] = byId(id).children;
  gauge.hidden = !share;
  if (!share) {
    sentence.textContent = "Not known yet. It takes more answers.";
    return;
  }
  sentence.replaceChildren("About ", element("b", share.text), hasTags ? " of the rows, " : " of the labels, ", element("br"), `probably ${share.range}.`);
  const along = (value) => `${(100 * value) / axisEnd}%`;
  const [span, dot] = gauge.children;
  span.style.left = along(share.low);
  span.style.width = along(share.high - share.low);
  dot.style.left = along(share.value);
}
