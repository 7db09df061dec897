startNames();
startBrowser();
if ($("prevalence")) startPrevalence();
if ($("regression")) startRegression();
if ($("graph")) startGraph();
if ($("disk")) startDisk();
if ($("effects")) startEffects();
if ($("correlations")) startCorrelations();
if ($("diagnostics")) startDiagnostics();
startPrinting();
visit(location.hash);

let drawnWidth = document.body.clientWidth;
addEventListener("resize", () => {
  // A phone's address bar changes the height on every scroll, and a collapsed frame has no room to draw in.
  if (state.printing || drawnWidth === document.body.clientWidth || document.body.clientWidth < 200) return;
  drawnWidth = document.body.clientWidth;
  emit("resize");
});
