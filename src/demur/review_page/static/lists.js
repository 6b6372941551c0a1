// The two dialogs: past answers, from which one can be changed or a row settled, and the classes.

import { byId, counted, element, folded, isolated, say, thousands } from "./view.js";

const MOST_LISTED = 200; // nobody scrolls further rather than search
const REFIT_MS = 300_000; // the patience for a call that may refit

const FILTERS = {
  all: () => true,
  noted: (row) => row.answers.some((one) => one.note),
  unsure: (row) => row.answers.some((one) => one.answer === "?"),
  other: (row) => row.answers.some((one) => one.answer === "other"),
  disputed: (row) => row.disputed,
};

export class Lists {
  constructor(page) {
    this.page = page;
    this.isLead = false;
    this.rows = [];
    byId("open-past").addEventListener("click", () => this.openPast());
    byId("open-guide").addEventListener("click", () => byId("guide").showModal());
    for (const id of ["past-search", "past-filter"]) byId(id).addEventListener("input", () => this.list());
    byId("add-class").addEventListener("click", () => this.addClass());
    for (const button of document.querySelectorAll(".close")) button.onclick = () => button.closest("dialog").close();
  }

  offer({ choices, isLead }) {
    const entry = ({ text, meaning }) => [element("dt", isolated(text)), ...(meaning ? [element("dd", isolated(meaning))] : [])];
    byId("meanings").replaceChildren(...choices.filter((choice) => choice.is_class).flatMap(entry));
    if (isLead && !this.isLead) {
      byId("past-filter").add(new Option("Disputed", "disputed", true, true), 0);
      say("open-past", "Disputes");
      say("past-title", "Everyone’s answers");
    }
    this.isLead = isLead;
  }

  async openPast() {
    byId("past-rows").replaceChildren();
    say("past-count", "Fetching…");
    byId("past").showModal();
    try {
      const { rows } = await this.page.call("past", {}, REFIT_MS);
      // A checker who has had a row twice can change either answer.
      this.rows = this.isLead ? rows : rows.flatMap((row) => row.answers.map((one) => ({ ...row, answers: [one] })));
      this.list();
    } catch (error) {
      say("past-count", isolated(error.message));
    }
  }

  /** The parts of a sentence on a row's answers. */
  told({ answers, label }) {
    const named = (answer) => element("b", isolated(this.page.textOf(answer)));
    const parts = answers.toReversed().flatMap(({ checker, final, answer, note }) => [
      this.isLead ? isolated(checker) : "You",
      final ? " settled it as " : " answered ",
      named(answer),
      ...(note ? [" (“", isolated(note), "”). "] : [". "]),
    ]);
    return label === null ? parts : ["Labelled ", named(label), ". ", ...parts];
  }

  list() {
    const words = folded(byId("past-search").value).split(/\s+/);
    const found = this.rows.filter((row) => {
      const said = row.answers.flatMap((one) => [this.page.textOf(one.answer), one.note, this.isLead ? one.checker : ""]);
      row.folded ??= folded([row.name, row.text, ...said].join(" "));
      return FILTERS[byId("past-filter").value](row) && words.every((word) => row.folded.includes(word));
    });
    byId("past-rows").replaceChildren(...found.slice(0, MOST_LISTED).map((row) => this.item(row)));
    const cut = found.length > MOST_LISTED ? `, of which these are the newest ${MOST_LISTED}` : "";
    const use = found.length === 0 ? "" : ` Choose one to ${this.isLead ? "settle" : "change"} it.`;
    say("past-count", `${thousands(found.length)} of ${counted(this.rows.length, this.isLead ? "row" : "answer")}${cut}.${use}`);
  }

  item(row) {
    const button = element("button", element("small", isolated(row.name), row.text && ": ", isolated(row.text)), ...this.told(row));
    button.type = "button";
    button.onclick = () => {
      const [{ position, look, note, answer }] = row.answers;
      byId("past").close();
      this.page.reopen({ position, earlier: this.told(row), ...(this.isLead ? { look: 0, final: true } : { look, note, draft: answer }) });
    };
    return element("li", button);
  }

  async addClass() {
    const name = byId("new-class").value.trim();
    if (!name) return;
    say("added", "Adding it…");
    try {
      this.page.offer(await this.page.call("add", { name }, REFIT_MS));
      byId("new-class").value = "";
      say("added", "“", isolated(name), "” is now one of the choices.");
    } catch (error) {
      say("added", isolated(error.message));
    }
  }
}
