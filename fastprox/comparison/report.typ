// Every word of the user's comes from data.json as a string, which Typst never reads as markup.
#let data = json("data.json")
#set document(title: data.title)
#set page(paper: "a4", margin: 2cm, numbering: "1")
#set text(size: 10pt, ligatures: false)

= #data.title

#image("figure.svg", width: 100%)

#for shown in data.tables {
  block(sticky: true, above: 1.6em, strong(shown.caption))
  set text(size: 9pt)
  table(
    columns: shown.header.len(),
    align: (column, _) => if column == 0 { left } else { right },
    stroke: none,
    inset: (x: 6pt, y: 3pt),
    table.header(table.hline(), ..shown.header.map(strong), table.hline(stroke: 0.5pt)),
    ..shown.rows.flatten(),
    table.hline(),
  )
  shown.notes.map(text).join(linebreak())
}

== Conditions

#set text(size: 9pt)
#grid(columns: (auto, 1fr), column-gutter: 1.5em, row-gutter: 0.6em, ..data.facts.flatten())
