use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use soundwood_envs::{Action, Control, Env, EnvError, ResetOptions, Spec, Step, World};

/// A point on a line, which pays 1 for each step that ends within 0.3 of the origin.
#[derive(Clone)]
pub struct Line {
    pub spec: Spec,
    rng: Pcg64,
    /// The position, and a feature that means nothing.
    seen: [f32; 2],
    steps: u64,
    /// Nothing moves, every step pays 1, and the episode ends by termination or else truncation.
    idle: Option<bool>,
}

pub fn line(max_steps: u64, idle: Option<bool>) -> Line {
    let spec = Spec {
        name: "line".into(),
        features: vec!["x".into(), "noise".into()],
        low: vec![f32::NEG_INFINITY; 2],
        high: vec![f32::INFINITY; 2],
        actions: vec!["left".into(), "stay".into(), "right".into()],
        controls: Vec::new(),
        max_steps,
        reward_threshold: Some(17.0),
    };
    Line {
        spec,
        rng: Pcg64::seed_from_u64(0),
        seen: [0.0; 2],
        steps: 0,
        idle,
    }
}

/// The same with a push of any size up to a step's.
pub fn steered(max_steps: u64) -> Line {
    let mut line = line(max_steps, None);
    line.spec.actions.clear();
    line.spec.controls.push(Control {
        name: "push".into(),
        low: -0.1,
        high: 0.1,
    });
    line
}

impl World for Line {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn make(&self) -> Result<Box<dyn Env>, EnvError> {
        Ok(Box::new(self.clone()))
    }
}

impl Env for Line {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn reset(&mut self, seed: Option<u64>, _: &ResetOptions) -> Result<(), EnvError> {
        if let Some(seed) = seed {
            self.rng = Pcg64::seed_from_u64(seed);
        }
        self.steps = 0;
        if self.idle.is_none() {
            self.seen = [
                self.rng.random_range(-1.0..1.0),
                self.rng.random_range(90.0..110.0),
            ];
        }
        Ok(())
    }

    fn step(&mut self, action: Action) -> Result<Step, EnvError> {
        self.drive(&[0.1 * (action.0 as f32 - 1.0)])
    }

    fn drive(&mut self, controls: &[f32]) -> Result<Step, EnvError> {
        self.steps += 1;
        if self.idle.is_none() {
            self.seen[0] += controls[0].clamp(-0.1, 0.1);
        }
        let over = self.steps == self.spec.max_steps;
        let reward = f64::from(self.seen[0].abs() <= 0.3);
        Ok(Step {
            reward,
            terminated: over && self.idle == Some(true),
            truncated: over,
        })
    }

    fn observation(&self) -> &[f32] {
        &self.seen
    }
}
