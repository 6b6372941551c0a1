// Several tags a row: each choice is switched on or off, and one answer saves them all.

import { Picker, hasKeyboard } from "./picker.js";
import { byId, counted, element, isolated, say } from "./view.js";

/** The tags in an answer as the folder writes it: "a|b", "none", or a list in JSON. */
function tagsIn(answer) {
  if (answer.startsWith("[")) return JSON.parse(answer);
  return answer === "none" || answer === "?" ? [] : answer.split("|");
}

export class TagPicker extends Picker {
  nouns = ["tag", "tags"];
  chosen = new Set();

  constructor(choose) {
    super((choice) => (choice.is_class ? this.toggle(choice) : choose(choice)));
    this.save = () => {
      const answer = JSON.stringify(this.classes.map((one) => one.answer).filter((name) => this.chosen.has(name)));
      choose({ answer, text: this.textOf(answer) });
    };
    byId("save").hidden = false;
    byId("save").addEventListener("click", (event) => event.detail > 1 || this.save());
  }

  textOf(answer) {
    if (answer === "?") return super.textOf(answer);
    return tagsIn(answer).map((name) => super.textOf(name)).join(", ") || "No tags";
  }

  /** A checker's own earlier answer is there to be changed. */
  reset(answer = "none") {
    this.chosen = new Set(tagsIn(answer));
    this.clear();
    this.mark();
  }

  /** What has been chosen and not saved yet. */
  get draft() {
    return JSON.stringify([...this.chosen]);
  }

  toggle({ answer }) {
    if (byId("ask").ariaBusy === "true") return; // the key was meant for the row before
    if (!this.chosen.delete(answer)) this.chosen.add(answer);
    if (byId("search").value) this.clear();
    else if (this.searches) this.activate(-1); // so that the next Enter saves
    this.mark();
    if (this.searches) this.focus();
  }

  /** Enter saves, unless it is meant for a match or for another button. */
  savesWith({ key, target, defaultPrevented }) {
    const isOtherButton = target.closest("button") && !target.closest("#classes");
    return key === "Enter" && !defaultPrevented && !isOtherButton && !byId("search").value.trim();
  }

  chooseOnClick(target, choice) {
    target.dataset.tag = choice.answer;
    super.chooseOnClick(target, choice);
  }

  list() {
    super.list();
    this.mark();
  }

  get hint() {
    return hasKeyboard() ? "Enter switches the marked tag on or off. With nothing typed, it saves." : "";
  }

  mark() {
    for (const one of document.querySelectorAll("#classes [data-tag]")) one.ariaPressed = String(this.chosen.has(one.dataset.tag));
    for (const one of document.querySelectorAll("#matches [data-tag]")) one.ariaChecked = String(this.chosen.has(one.dataset.tag));
    const listed = this.searches ? this.classes.filter((choice) => this.chosen.has(choice.answer)) : [];
    byId("chosen").replaceChildren(...listed.map((choice) => this.chip(choice)));
    say("save-text", this.chosen.size ? `Save ${counted(this.chosen.size, "tag")}` : "Save with no tags");
  }

  chip(choice) {
    const chip = element("button", isolated(choice.text), "×");
    chip.type = "button";
    chip.ariaLabel = `Remove ${choice.text}`;
    chip.addEventListener("click", () => this.toggle(choice));
    return chip;
  }
}
