// The report's prose. Each measured number, ranking and verdict comes from data.json, which
// svm_findings.py and curve_findings.py fill from one run's results.
#let data = json("data.json")
#let part(name) = data.parts.at(name)
#let machine = data.environment

#set document(title: "Proximal, coordinate and stochastic gradient methods")
#set page(paper: "a4", margin: (x: 2.1cm, y: 2.2cm), numbering: "1")
#set text(size: 10.5pt, lang: "en", region: "gb")
#set par(justify: true)
#show heading.where(level: 1): set block(above: 1.7em, below: 0.9em)
#show figure.caption: set text(size: 9pt)
#show figure.where(kind: table): set figure.caption(position: top)
#show figure: set block(above: 1.3em, below: 1.3em)
#show "Q_ii": $Q_(i i)$

#let ask(question) = strong(question)
#let either(condition, yes, no) = if condition { yes } else { no }
#let picture(name, caption, width: 100%) = figure(image(name + ".svg", width: width), caption: caption)
#let results(rows, caption) = figure(caption: caption, {
  set text(size: 8.5pt)
  set par(justify: false)
  table(
    columns: rows.first().len(),
    align: (x, y) => top + if x == 0 { left } else { right },
    stroke: none,
    inset: (x: 5pt, y: 3pt),
    table.hline(stroke: 0.7pt),
    table.header(..rows.first().map(strong)),
    table.hline(stroke: 0.4pt),
    ..rows.slice(1).flatten(),
    table.hline(stroke: 0.7pt),
  )
})
#let race-table(race) = results(race.table)[
  #race.title: medians until the relative #race.metric stays below each level, recorded
  #race.resolution. The last four columns are for $10^(-6)$. Set-up includes $L$ and $mu$ for the
  methods that need them.
]

#align(center)[
  #text(size: 17pt, weight: "bold")[Proximal, coordinate and stochastic gradient methods]

  The six tasks of Assignment 3 in FRTN50, Optimization for Learning, Lund University

  #text(size: 9pt)[
    Computed by fastprox #machine.versions.fastprox on #machine.date.slice(0, 10), with
    #machine.threads.fastprox threads of #machine.processor, Python #machine.versions.python and
    Numba #machine.versions.numba. \ An epoch is the work of one full gradient. Times leave out
    compiling unless they say otherwise.
  ]
]

#let svm = part("task2-svm")

= Task 1: the conjugate of the hinge loss, and the primal solution

The SVM minimises $h(Y X^top w) + lambda / 2 norm(w)^2$, where
$h(z) = 1 / N sum_i max(0, 1 - z_i)$. Since $h$ is a sum over coordinates, so is its conjugate, and
one term is
$ h_i^*(nu_i) = sup_z { nu_i z - 1 / N max(0, 1 - z) }. $
The function in braces is piecewise linear, with the slope $nu_i + 1 \/ N$ for $z < 1$ and $nu_i$ for
$z > 1$. If $nu_i > 0$ it grows without bound as $z -> oo$, and if $nu_i < -1 \/ N$ it does so as
$z -> -oo$. Otherwise it rises up to $z = 1$ and falls after, so the supremum is its value there,
$nu_i$. Hence
$ h^*(nu) = cases(sum_(i=1)^N nu_i quad & "if" nu in [-1 \/ N, 0]^N",", +oo & "otherwise,") wide
  ("prox"_(gamma h^*)(v))_i = min(max(v_i - gamma, -1 \/ N), 0). $

For the primal solution, write $h(z) = max_nu {nu^top z - h^*(nu)}$. The problem becomes
$ min_w max_nu { nu^top Y X^top w - h^*(nu) + lambda / 2 norm(w)^2 }. $
The function is convex in $w$ and concave in $nu$, which ranges over a compact set, so the order may
be swapped. The minimum over $w$ lies where $X Y nu + lambda w = 0$, and putting this back leaves the
dual: minimise $h^*(nu) + 1 / 2 nu^top Q nu$, with $Q = Y X^top X Y \/ lambda$. That minimum over $w$
is unique, so at a dual solution it is the primal one:
$ w^star = -1 / lambda X Y nu^star, wide
  w^(star top) phi.alt(x) = -1 / lambda sum_(i=1)^N y_i nu_i^star K(x_i, x). $
Predictions therefore need only the kernel. As a check, on the problem of Task 2 the primal objective
at $w^star$ is #svm.primal, and the dual's at $nu^star$ is #svm.dual.

= Task 2: PG, APG and CG on the dual SVM

The problem has $N =$ #svm.size points, an RBF kernel of width 0.5 and $lambda =$ #svm.lambda, which
give $L =$ #svm.lipschitz, $mu =$ #svm.mu and $L \/ mu =$ #svm.condition. We found $nu^star$ by
coordinate steps and an exact solve on the free coordinates; its relative optimality residual is
#svm.residual. It has #svm.split.at(0) coordinates at $0$, #svm.split.at(1) at $-1 \/ N$ and
#svm.split.at(2) between, its norm is #svm.norm, and it classifies #svm.accuracy of the points
correctly. Every method starts at $nu = 0$. APG (3) uses Nesterov's sequence $beta_k$, and APG (4) the
constant one for strongly convex problems. APG with restarts and accelerated coordinate descent (ACG) are extras, left out of the rankings,
which are for a relative distance of $10^(-6)$.

#picture("task2-svm")[
  $norm(nu^k - nu^star) \/ norm(nu^star)$ against three costs. In the middle, CG's iterations are
  scaled by $1 \/ N$.
]
#race-table(svm)

#ask[Which needed the least computational effort?] #svm.least_epochs. In epochs, the order is
#svm.by_epochs.

#ask[Which needed the fewest iterations?] #svm.least_iterations. The order is #svm.by_iterations.

#ask[Which was fastest in real time?] #svm.fastest. The order is #svm.by_seconds. Charging each
method for the constants that it needs gives #svm.by_total.

#ask[How does real time relate to iterations?] The order by time
#either(svm.like_iterations)[is][is not] the order by iterations: an iteration takes
#svm.gradient_time for PG and #svm.coordinate_time for CG 1/Q_ii. An epoch takes between
#svm.epoch_time.at(0) and #svm.epoch_time.at(1), and the order by time
#either(svm.like_epochs)[is exactly][is not exactly] the order by epochs. Epochs do not tell the whole
cost either. Our kernels keep the gradient $Q nu$ and add only the rows of $Q$ whose coordinates moved.
PG and APG also skip the columns of coordinates that provably stay at their bounds. The iterates are
the same, but the methods read only #svm.row_share.at(0) to #svm.row_share.at(1) of the entries that
their epochs would suggest.

#picture("task2-svm-rows")[
  The rows of $Q$ that each method really reads, with part of a row counted as a fraction: in total, and in an epoch (one seed, smoothed).
]

#let fair = part("task2-fairness")
#ask[How fair is real time, and how easily is it affected?] We timed the same iterations, enough to
reach a distance of #fair.level, under different conditions. A plain NumPy loop took
#fair.numpy.at(0) to #fair.numpy.at(1) times as long as the compiled one. Logging the distance at
every step made the compiled runs take #fair.logged.at(0) to #fair.logged.at(1) times as long, and a
first use, with compiling, #fair.cold.at(0) to #fair.cold.at(1) times.
#either(fair.winner_changes)[
  The conditions even decide the winner: #fair.winners each come first under some of them.
][
  The winner stayed #fair.winners throughout, though by very different margins.
]
A fixed cost for each step weighs most on the method with the cheapest steps. So real time is fair
only between equally tuned code, warm, at equal accuracy, and scored with the clock stopped, as in
the races here. Even then it holds for one machine, while epochs hold for all.

#picture("task2-fairness", width: 80%)[The same iterations under different conditions.]
#results(fair.table)[Time for the iterations that reach #fair.level.]

#ask[Did the choice of $beta$ matter for APG?] It changed the epochs by a factor of up to
#svm.momentum_effect, and its effect depends on the accuracy. APG (4) needs
#svm.momentum.map(((level, verdict)) => [#verdict APG (3) to reach #level]).join("; ").
Sequence (4) is tuned to the worst curvature $mu$ of the whole space, while the run soon moves only in
the free coordinates; sequence (3) lets the momentum grow towards one. Either way there is too much
momentum, hence the ripples. For scale, APG (3) needs #svm.acceleration PG, and restarting it when the
momentum points uphill needs #svm.restart APG (3) itself.

#let cubic = part("task2-polynomial-kernel")
#ask[Were coordinate-wise steps beneficial for CG?] #either(svm.coordinate_helps)[Yes][No]: CG 1/Q_ii
needs #svm.coordinate CG 1/L, which needs #svm.global PG. But with the RBF kernel every $Q_(i i)$ is
#svm.diagonal, so $1 \/ Q_(i i)$ is just a uniform step #svm.step_ratio times longer than $1 \/ L$.
To see what adapting to each coordinate buys, we raced on the kernel $(1 + x^top z)^3$ with $lambda =$
#cubic.lambda, where $Q_(i i)$ runs from #cubic.diagonal.at(0) to #cubic.diagonal.at(1). The longest
safe uniform step, $1 \/ max Q_(i i)$, needs #cubic.longer $1 \/ L$. On top of that, $1 \/ Q_(i i)$
needs #cubic.own $1 \/ max Q_(i i)$.

#picture("task2-polynomial-kernel")[
  Three steps for CG on a cubic kernel. $Q$ is singular, so the measure is the objective gap.
]
#race-table(cubic)

#for name in ("task2-breast-cancer", "task2-digits", "task2-large") {
  if name in data.parts {
    let race = part(name)
    [
      == The same race: #race.title
      With $N =$ #race.size, an RBF kernel and $lambda =$ #race.lambda, we have $L =$ #race.lipschitz
      and $mu =$ #race.mu#either(race.mu == "0")[ to rounding, so sequence (4) does not apply][]. To
      $10^(-6)$, with set-up, the order is #race.by_time\; #race.winner. Methods that are not listed
      did not get there within their time cap.
      #picture(name)[#race.title.]
      #race-table(race)
    ]
  }
}

#let start = part("start-gradient-descent")
= The starting run: gradient descent on the order-2 model

From here on we fit 2000 noiseless points of a quintic on $[-2, 2]$, with the loss
$(m(x; p) - y)^2$. Each seed has its own Glorot start and its own samples. Polynomials are run from
#start.seeds seeds, and figures in brackets span 10% to 90% of them. The solution of a polynomial fit
comes from linear least squares.

In float32, with the step $1 \/ L$ for $L =$ #start.lipschitz, 200 iterations of GD take the distance
to the solution from #start.distance.at(0) to #start.distance.at(1). The mean loss goes from
#start.loss.at(0) to #start.loss.at(1)#either(start.monotone)[ and never rises beyond rounding][, not
always downwards]. The best that a parabola can do is #start.best_loss.

#picture("start-gradient-descent")[GD on the order-2 model.]

#let t3 = part("task3-constant-steps")
= Task 3: SG with a constant step

Tasks 3 and 4 run in float64, so that rounding plays no part in them.

#ask[How close do we get?] With $gamma = 0.01$, the distance after $50 N$ iterations is
#t3.distance.at(0).

#ask[Does running longer help?] #either(t3.longer_helps)[Yes][No]. Resumed to $200 N$, the last 50
epochs are #t3.longer those around $50 N$. A parabola cannot fit the data, so at the
solution the samples' gradients cancel but are not zero: their root mean square is #t3.noise. Each
step throws the iterate off again, and it wanders in a cloud around the solution.

#ask[How close on average?] The mean distance, over all seeds and from $50 N$ on, is #t3.mean.at(0).

#ask[How does the step affect it?] With $gamma = 0.0001$ the distance is #t3.distance.at(1) after
$50 N$, and #t3.mean.at(1) on average: #t3.shorter with a step 100 times longer. So the cloud's radius
grows as $gamma^(#t3.exponent)$, where theory gives $sqrt(gamma)$. The price is a slower approach: the
median comes within twice its final level by epoch #t3.arrival.at(1), against epoch
#t3.arrival.at(0).

#picture("task3-constant-steps", width: 68%)[SG with constant steps on the order-2 model.]
#results(t3.table)[Task 3.]

#let t4 = part("task4-decaying-steps")
= Task 4: SG with a decaying step

#ask[How close do we get?] With $gamma_k = 0.01 \/ (1 + 0.1 k)$, the distance after $100 N$ iterations
is #t4.first.at(0).

#ask[How much closer after $100 N$ more?] It is then #t4.second.at(0), a change of #t4.change.at(0).

#ask[Which $beta$ performs best?] $beta =$ #t4.best. With $beta = 0.01$ the distance is
#t4.first.at(1) after $100 N$ and #t4.second.at(1) after $200 N$, a change of #t4.change.at(1). That is
#t4.slower with $beta = 0.1$.

#ask[What are the risks of too small or too large a decay?] Too small a decay leaves the noise of
Task 3, which is the case $beta = 0$: the distance stays near #t3.mean.at(0) until the step has
shrunk. Too large a decay freezes the iterate before it arrives. The steps sum to only about
$(gamma \/ beta) ln(1 + beta k)$, so the starting error falls as $k^(-mu gamma \/ beta)$. With $mu =$
#t4.mu that exponent is #t4.rate.at(0) for $beta = 0.1$ and #t4.rate.at(1) for $beta = 0.01$.
Convergence is guaranteed for both, but the guarantee says nothing of its speed.

#picture("task4-decaying-steps", width: 68%)[SG with decaying steps on the order-2 model.]
#results(t4.table)[Task 4.]

#let t5 = part("task5-exact-model")
= Task 5: the order-5 model

#ask[Has SG reached numerical precision?]
#for name in ("float32", "float64") {
  let run = t5.at(name)
  [
    In #name, whose unit of rounding is #run.eps, $100 N$ iterations give a mean loss of #run.loss and a
    distance of #run.distance.at(0), and $200 N$ give #run.distance.at(1).
    #either(run.stalled)[
      So there it has: the updates have become too small to change the parameters.
    ][
      So there it has not at $100 N$: the run ends #run.further it is halfway.
    ]
  ]
}

#ask[Which performs best?] #t5.best. After 100 iterations with $gamma = 0.009$, GD in float32 has a
distance of #t5.gd.at(0) and a mean loss of #t5.gd.at(1). Its step cannot be raised much, since
$2 \/ L =$ #t5.limit, and with $L \/ mu =$ #t5.condition a hundred such steps do little along the flat
directions.

#ask[Why is that comparison fair?] An iteration of GD evaluates the gradients of all $N$ samples, and
one of SG evaluates one. So both runs evaluate $100 N$ sample gradients: 100 epochs. In real time SG
took #t5.times.at(0) and GD #t5.times.at(1)\; GD can work on many samples at once, while each step of
SG waits for the last.

#picture("task5-exact-model")[SG and GD on the order-5 model. The fits are those of the median seed.]
#results(t5.table)[Task 5.]

#let t6 = part("task6-network")
= Task 6: the neural network

The network has five hidden layers of 30 leaky ReLUs and #t6.size parameters. It runs in float32 from
#t6.seeds starts, and figures in brackets span all of them.

#ask[Does GD appear to converge?] #either(t6.converges)[Yes][No]. After 100 iterations with
$gamma = 0.02$ the mean loss is #t6.gd, and it rose in #t6.rises of the last 50
iterations#either(t6.diverged > 0)[; #t6.diverged of the runs overflowed][].
#either(t6.converges)[][The step is too long for the curvature that it meets.]

#ask[How does SG's fit compare?] After $100 N$ iterations with $gamma = 0.001$ the mean loss is
#t6.sg.at(0), which is #t6.versus GD's for the same number of sample gradients.

#ask[Does the loss improve with $100 N$ more?] #either(t6.improves)[Yes][Not clearly]. It ends at
#t6.sg.at(1). Single readings are noisy; over the last 20 epochs of each half, the second half's loss
is #t6.longer the first's.

#ask[What sets these models apart from the order-2 model?] They can represent the function that made
the data: the order-5 model exactly, and the network nearly. Then one set of parameters minimises
every sample's loss at once, so each sample's gradient vanishes there, and the noise dies away as the
fit improves. A constant step is enough. At the solution, the root mean square of the samples'
gradients is #t5.noise for order 5, against #t3.noise for order 2.

#picture("task6-network")[GD and SG on the network. The fits are those of the median start.]
#results(t6.table)[Task 6.]

#let adam = part("remark-adam")
#let batches = part("remark-shuffling")
= Adam, batch size and shuffling

#ask[Adam.] On the network, with every step at 0.001, the median loss over epochs 80 to 100 is, from
the lowest, #adam.order. So Adam's loss is #adam.adam SG's with single samples, and
#adam.adam_batched SG's with batches of 32. Adam updates two moments for every parameter at each step, a
cost that a batch shares: its epochs are #adam.batch_time with batches of 32.

#picture("remark-adam")[SG and Adam on the network.]
#results(adam.table)[SG and Adam on the network.]

#ask[Batch size and shuffling.] On the order-2 model with $gamma = 0.001$, noise sets the final
accuracy. Batches of 20 end #batches.batch single samples, where theory gives
$sqrt(20) approx 4.5$; they also make 20 times fewer steps in an epoch. Sampling without replacement
lets the errors of one epoch cancel. Measured at the ends of epochs, it is #batches.shuffle.at(0)
independent sampling with single samples, and #batches.shuffle.at(1) that with batches of 20.

#picture("remark-shuffling", width: 68%)[Batches and shuffling on the order-2 model.]
#results(batches.table)[Batches and shuffling on the order-2 model.]

#let cure = part("variance-reduction")
= A cure for the noise floor: SAGA and SVRG

Tasks 3 and 4 had to choose between a noise floor and a step that dies. SAGA and SVRG subtract from
each sample's gradient an earlier gradient of the same sample, and add the mean of those. The estimate
stays unbiased, and its variance vanishes at the solution. With Task 3’s constant step of 0.01, after
50 epochs SG is at a distance of #cure.distance.SG, SAGA at #cure.distance.SAGA and SVRG at
#cure.distance.SVRG. #either(cure.cured)[The floor is gone.][In this run that did not remove the
floor.] SAGA pays with a table of one gradient for each sample, and SVRG with regular full gradients,
which its epochs include.

#picture("variance-reduction", width: 68%)[Variance reduction on the order-2 model.]
#results(cure.table)[Variance reduction on the order-2 model.]
