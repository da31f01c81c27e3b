//! The torch back end, or what is said in a build without it.

use crate::support::Lab;

#[test]
fn a_gpu_needs_the_torch_back_end() {
    let line = "train tank.toml --set train.device=cuda";
    Lab::new().refuses(line, &["train.device", "train.backend"]);
}

#[test]
#[cfg(not(feature = "torch"))]
fn a_build_without_it_says_how_to_get_it() {
    let line = "train tank.toml --set train.backend=torch";
    Lab::new().refuses(line, &["--features torch"]);
}

#[cfg(feature = "torch")]
mod built {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;
    use soundwood_agents::ndarray::Array2;
    use soundwood_agents::network::{Activation, Batch, Mlp, Native, QNetwork, Role, Torch};
    use soundwood_envs::Action;

    use crate::support::{Lab, QUICK, timeless};

    #[track_caller]
    fn assert_close(ours: &[f32], torchs: &[f32], tolerance: f32) {
        assert_eq!(ours.len(), torchs.len());
        for (ours, torchs) in ours.iter().zip(torchs) {
            assert!((ours - torchs).abs() < tolerance, "{ours} and {torchs}");
        }
    }

    fn numbers(mlp: &Mlp) -> Vec<f32> {
        let all = (mlp.layers.iter()).flat_map(|layer| layer.weight.iter().chain(&layer.bias));
        all.copied().collect()
    }

    #[test]
    fn our_gradients_and_adam_steps_are_torchs() {
        let rng = &mut Pcg64::seed_from_u64(0);
        for activation in [Activation::Relu, Activation::Tanh] {
            let mlp = Mlp::random(&[4, 70, 20, 3], activation, rng);
            let (mut ours, mut torch) = (Native::new(&mlp), Torch::new(&mlp, "cpu").unwrap());
            for max_norm in [10.0, 0.01, 10.0, 0.1, 10.0] {
                let seen = Array2::from_shape_simple_fn((50, 4), || rng.random_range(-2.0..2.0));
                let actions: Vec<_> = (0..50).map(|row| Action(row % 3)).collect();
                let targets: Vec<_> = (0..50).map(|_| rng.random_range(-2.0..2.0)).collect();
                let batch = Batch {
                    observations: seen.view(),
                    actions: &actions,
                    targets: &targets,
                };
                let found = [
                    ours.loss_and_gradient(batch),
                    torch.loss_and_gradient(batch),
                ];
                assert_close(&[found[0].0], &[found[1].0], 1e-5);
                assert_close(&numbers(&found[0].1), &numbers(&found[1].1), 1e-5);

                let stepped = |network: &mut dyn QNetwork| {
                    network.learn(batch, 0.01, max_norm);
                    network.update_target(0.3);
                    let mut values = vec![0.0; 150];
                    network.values(Role::Target, seen.view(), &mut values);
                    [numbers(&network.weights()), values].concat()
                };
                assert_close(&stepped(&mut ours), &stepped(&mut torch), 1e-4);

                let descended = |network: &mut dyn QNetwork| {
                    let mut slopes = vec![0.0; 2 * seen.nrows()];
                    network.input_slopes(seen.view(), &mut slopes);
                    network.descend(seen.view(), 0.01, max_norm, &mut |_| {});
                    [numbers(&network.weights()), slopes].concat()
                };
                assert_close(&descended(&mut ours), &descended(&mut torch), 1e-3);
            }
        }
    }

    #[test]
    fn it_learns_a_teacher_that_the_default_back_end_runs() {
        let lab = Lab::new();
        let train = format!("train tank.toml {QUICK} --set train.backend=torch");
        let trained = lab.result(&format!("{train} --out torch"))["train"]["return"].clone();
        assert!(trained.as_f64().unwrap() > 40.0, "{trained}");
        let sampled = lab.result("eval tank.toml --policy torch/teacher.safetensors");
        assert!((sampled["return"].as_f64().unwrap() - trained.as_f64().unwrap()).abs() < 1e-9);
        lab.refuses(&format!("{train} --set train.device=cuda:99"), &["GPU"]);
    }

    #[test]
    fn a_seed_holds_in_a_parallel_sweep() {
        let lab = Lab::new();
        let sweep = |threads: usize| {
            let result = lab.result(&format!(
                "sweep tank.toml {QUICK} --set train.backend=torch --seeds 0..1 --threads {threads} --out {threads}"
            ));
            let teacher =
                |seed| lab.bytes(&format!("{threads}/teachers/{seed}/teacher.safetensors"));
            (timeless(result), teacher(0), teacher(1))
        };
        let alone = sweep(1);
        assert!(alone == sweep(2));
        assert!(alone.1 != alone.2);
    }
}
