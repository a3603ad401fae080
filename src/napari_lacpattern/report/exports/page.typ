#let report = json("page.json")
#let quiet = rgb("#5a6472")
#let swatch(entry) = [#box(width: 0.75em, height: 0.75em, fill: rgb(entry.colour), stroke: 0.4pt + quiet)~#entry.name]
#let panel(colour, body) = block(fill: rgb(colour), width: 100%, inset: 8pt, radius: 3pt, body)
// A file name has no spaces at which to wrap.
#let wrappable(name) = name.replace(regex("\S{28}"), run => run.text + "\u{200b}")

#set document(title: report.title)
#set text(font: ("Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans", "Libertinus Serif"), size: 9.5pt, fill: rgb("#1c2430"), ligatures: false)
#set page(paper: "a4", margin: (x: 20mm, top: 18mm, bottom: 22mm), footer: context text(7.5pt, quiet, grid(
  columns: (1fr, auto),
  column-gutter: 1em,
  [#wrappable(report.case) · #if report.signed [Signed] else [Provisional] · #report.notice],
  counter(page).display("1 / 1", both: true),
)))
#show heading: title => block(above: 16pt, below: 8pt, width: 100%, sticky: true, inset: (bottom: 4pt), stroke: (bottom: 0.5pt + rgb("#ccd2da")), text(11pt, title.body))

#text(quiet, report.title)
#block(above: 8pt, text(17pt, weight: "bold", wrappable(report.case)))
#panel(if report.signed { "#e3f3e8" } else { "#fff3d6" }, report.status)
#grid(
  columns: (auto, 1fr), column-gutter: 16pt, row-gutter: 7pt, align: bottom,
  ..report.headline.map(((name, value)) => (text(quiet, name), text(11pt, weight: "bold", value))).flatten(),
  ..report.specimen.map(((name, value)) => (text(quiet, name), value)).flatten(),
)
#if report.doubts != () {
  panel("#fff3d6")[*To be decided by the pathologist* #list(..report.doubts)]
}

= Growth patterns
#let present = report.patterns.filter(pattern => pattern.percent > 0)
#grid(columns: present.map(pattern => pattern.percent * 1fr), column-gutter: 1.5pt, row-gutter: 3pt, align: center,
  ..present.map(pattern => rect(width: 100%, height: 14pt, fill: rgb(pattern.colour))),
  ..present.map(pattern => text(8pt, quiet)[#pattern.percent%]),
)
#table(
  columns: (1.6fr, 1fr, 1fr, 1fr, 1.2fr),
  align: (x, _) => if x == 0 { left } else { right },
  stroke: (_, y) => (bottom: 0.4pt + if y == 0 { quiet } else { rgb("#e6e9ee") }),
  table.header(..report.columns.map(name => text(quiet, name))),
  ..report.patterns.map(pattern => (swatch(pattern), ..pattern.values.slice(0, -1), strong(pattern.values.last()))).flatten(),
)
#text(8pt, quiet, report.notes.join(linebreak()))

#if report.check.rows != () [
  = Spot check
  #block(breakable: false, table(
    columns: (1.6fr, 1fr, 2fr),
    align: (x, _) => if x == 0 { left } else { right },
    stroke: (_, y) => (bottom: 0.4pt + if y == 0 { quiet } else { rgb("#e6e9ee") }),
    table.header(..("Pattern", "Map", "Estimate (95% interval)").map(name => text(quiet, name))),
    ..report.check.rows.map(((name, share, mapped)) => (name, mapped, strong(share))).flatten(),
  ))
  #text(8pt, quiet, report.check.notes.join(linebreak()))
]

#let fields = report.patterns.filter(pattern => pattern.field != none)
#if fields != () [
  = A typical field of each pattern
  #grid(columns: (1fr,) * 3, gutter: 8pt, ..fields.map(pattern => block(breakable: false, stack(spacing: 5pt, image(pattern.field, height: 41mm, width: 100%, fit: "contain"), align(center, swatch(pattern))))))
]

= Slides
#block(sticky: true, text(8.5pt, report.legend.map(entry => box(swatch(entry))).join(h(1em, weak: true) + " ")))
#let across = calc.clamp(report.slides.len(), 1, 2)
#grid(columns: (1fr,) * across, gutter: 12pt, ..report.slides.map(slide => block(breakable: false, {
  if slide.map != none { image(slide.map, width: 100%, height: 125mm / across, fit: "contain") }
  [*#wrappable(slide.name)* \ #text(8pt, quiet, slide.line)]
})))
