// Each table's page is a template, so that only the one on show is laid out.
const [main, search, tally] = ["main", "input", "[role=status]"].map((query) => document.querySelector(query));
const pages = new Map([...document.querySelectorAll("template")].map((page) => [page.dataset.name, page.content]));
const MOST_COLUMNS_OFFERED = 3;

function placeOf(hash) {
  try {
    return hash.slice(1).split("/").map(decodeURIComponent);
  } catch {
    return [""];
  }
}

function columnRows(page) {
  return [...page.querySelectorAll("th[scope=row]")].map((cell) => cell.parentNode);
}

const tables = [...document.querySelectorAll("#list a")].map((link) => ({ link, name: placeOf(link.hash)[0] }));

function show() {
  const [name, column] = placeOf(location.hash);
  main.replaceChildren((pages.get(name) ?? pages.get("")).cloneNode(true));
  main.scrollTop = 0;
  const row = columnRows(main).find((row) => row.cells[0].textContent.toLowerCase() === column?.toLowerCase());
  row?.classList.add("chosen");
  row?.scrollIntoView({ block: "center" });
  for (const table of tables) {
    table.link.classList.toggle("chosen", table.name === name);
    if (table.name === name) table.link.scrollIntoView({ block: "nearest" });
  }
  linkBoxes();
}

// A box in the drawing leads where the link of the same name below it does.
function linkBoxes() {
  const links = new Map([...main.querySelectorAll(".jobs a")].map((link) => [link.textContent, link]));
  for (const title of main.querySelectorAll("figure title")) {
    const link = links.get(title.textContent);
    if (link) {
      title.parentNode.classList.add("linked");
      title.parentNode.addEventListener("click", () => link.click());
    }
  }
}

function searchable(name) {
  const page = pages.get(name);
  const textOf = (element, query) => [...element.querySelectorAll(query)].map((part) => part.textContent).join(" ");
  const columns = columnRows(page).map((row) => ({
    name: row.cells[0].textContent,
    text: textOf(row, "th, .comment").toLowerCase(),
  }));
  return { text: `${name} ${textOf(page, "p.comment")}`.toLowerCase(), columns };
}

function columnLink(table, column) {
  const link = Object.assign(document.createElement("a"), { className: "column", textContent: column.name });
  link.href = `${table.link.hash}/${encodeURIComponent(column.name)}`;
  return link;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  document.querySelectorAll("#list .column").forEach((link) => link.remove());
  for (const table of tables) {
    const { text, columns } = (table.searchable ??= searchable(table.name));
    const lacking = words.filter((word) => !text.includes(word));
    table.link.hidden = !lacking.every((word) => columns.some((column) => column.text.includes(word)));
    if (!table.link.hidden) {
      const found = columns.filter((column) => lacking.some((word) => column.text.includes(word)));
      table.link.after(...found.slice(0, MOST_COLUMNS_OFFERED).map((column) => columnLink(table, column)));
    }
  }
  for (const section of document.querySelectorAll("#list section")) {
    section.hidden = !section.querySelector("a:not([hidden])");
  }
  const count = tables.filter((table) => !table.link.hidden).length;
  tally.textContent = words.length ? `${count.toLocaleString("en")} of ${tables.length.toLocaleString("en")} tables` : "";
}

search.addEventListener("input", filter);
search.addEventListener("keydown", (event) => {
  if (event.key === "Enter") document.querySelector("#list a:not([hidden])")?.click();
});
addEventListener("hashchange", show);
show();
